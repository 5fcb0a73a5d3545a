-- Gathers a batch's writes, so that they take a few commands in all.
--@include ../../../redis/lua/expiries.lua
--@include state.lua

-- Keys and their values; scores and their keys, for the index of expiries; and keys to delete.
local strings, expiries, unused = {}, {}, {}
local string_count, expiry_count, last_end, score = 0, 0, nil, nil

-- A key without `ends` stays for good, and one without `value` has been written already.
local function write(key, value, ends)
  if value then
    string_count = string_count + 2
    strings[string_count - 1], strings[string_count] = key, value
  end
  if ends then
    if ends ~= last_end then
      last_end = ends
      score = string.format(step_number and '%d.%d' or '%d', ends, (step_number or 0) * 125)
    end
    expiry_count = expiry_count + 2
    expiries[expiry_count - 1], expiries[expiry_count] = score, key
  end
end

local function drop(key)
  unused[#unused + 1] = key
end

local function flush(index)
  -- The ACL rule of release 0.1 lacks MSET.
  if string_count <= 2 or redis.pcall('MSET', unpack(strings)).err then
    for at = 1, string_count, 2 do
      call('SET', strings[at], strings[at + 1])
    end
  end
  if expiry_count > 0 then
    expire_at(index, expiries)
  end
  if unused[1] then
    call('DEL', unpack(unused))
    forget_expiries(index, unused)
  end
end
