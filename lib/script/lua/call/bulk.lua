-- Keeps long strings out of the packed reply in a receipt, since Lua hashes every byte of a string
-- that it makes. Each leaves { from, to } in its place, and is appended to the receipt as that part
-- of one more MessagePack string.

--- Calls `swap` with each item that may be or stand for a long string, and puts in what it gives.
local function swapItems(list, swap)
  for i = 1, #list do
    local item = list[i]
    if type(item) == 'table' and not item.from then
      swapItems(item, swap)
    elseif type(item) == 'table' or type(item) == 'string' and #item >= BULK_SIZE then
      list[i] = swap(item)
    end
  end
end

--- Gives a function to call once the receipt is written. It puts the strings back.
local function setBulkAside(reply)
  local strings, size = {}, 0
  swapItems(reply, function(text)
    strings[#strings + 1], size = text, size + #text
    return { from = size - #text + 1, to = size }
  end)
  return function()
    strings[0] = struct.pack('>BI4', 0xdb, size)
    local at, count = 0, 0
    while strings[at] and type(redis.pcall('APPEND', KEYS[1], strings[at])) == 'number' do
      at = at + 1
    end
    if strings[at] then
      -- An ACL denies APPEND, or the receipt has outgrown proto-max-bulk-len, which does not bind SET.
      -- Or a full Redis has taken no receipt, and refuses this too.
      local receipt = (raw('MGET', KEYS[1])[1] or '') .. table.concat(strings, '', at)
      redis.pcall('SET', KEYS[1], receipt, 'XX', 'KEEPTTL')
    end
    swapItems(reply, function()
      count = count + 1
      return strings[count]
    end)
  end
end

--- For a reply that has come from the receipt.
local function fetchBulk(reply)
  local bulk
  swapItems(reply, function(item)
    if type(item) == 'string' then
      return item
    end
    bulk = bulk or select(3, cmsgpack.unpack(raw('MGET', KEYS[1])[1]))
    return string.sub(bulk, item.from, item.to)
  end)
end
