-- The record of a runOnce is a string: the format version "1:", a fingerprint of the arguments, and
-- the result in MessagePack. It is written with the script's own writes, or not at all.

local function recall(record, fingerprint)
  local stored = raw('GET', record)
  if not stored then
    return nil
  elseif string.sub(stored, 1, 2) ~= '1:' then
    error('the record of this id was written in a newer format', 0)
  elseif string.sub(stored, 3, 2 + #fingerprint) ~= fingerprint then
    return { MISMATCH }
  end
  return { REPLAYED, (cmsgpack.unpack(string.sub(stored, 3 + #fingerprint))) }
end

local function remember(record, fingerprint, result, keepMs)
  raw('SET', record, '1:' .. fingerprint .. cmsgpack.pack(result), 'PX', keepMs)
  note('DEL', record)
end
