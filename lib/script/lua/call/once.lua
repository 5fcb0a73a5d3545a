-- The record of a runOnce is a string: the format version "1:", a fingerprint of the arguments, and
-- the result in MessagePack. One with no expiry of its own ends in the time at which it lapses. It
-- is written with the script's own writes, or not at all.

local function recall(record, fingerprint, now)
  local stored = raw('GET', record)
  if stored then
    if string.sub(stored, 1, 2) ~= '1:' then
      error('the record of this id was written in a newer format', 0)
    end
    local result, lapsesAt = cmsgpack.unpack(string.sub(stored, 3 + #fingerprint))
    if not lapsesAt or lapsesAt > now then
      local same = string.sub(stored, 3, 2 + #fingerprint) == fingerprint
      return same and { REPLAYED, result } or { MISMATCH }
    end
  end
  local refusal = ARGV[#ARGV]
  return refusal ~= '' and { NO_RECORD, refusal } or nil
end

local function remember(record, fingerprint, result, now, keepMs)
  local packed = records_index and cmsgpack.pack(result, now + keepMs) or cmsgpack.pack(result)
  keep(record, '1:' .. fingerprint .. packed, now, keepMs)
  -- Only a trim can still fail the call.
  if TRIMS then
    note('DEL', record)
  end
end
