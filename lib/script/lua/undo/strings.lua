-- Writes on strings and bitmaps.

--@include whole-keys.lua

--- Writes to a part of a string save only that part, and its length.
local function partialWrite(command)
  local function truncate(key, length)
    raw('SET', key, raw('GETRANGE', key, 0, length - 1), 'KEEPTTL')
  end
  local function keepBytes(key, from, to)
    local length = read('STRLEN', key)
    if length == 0 then
      return keepKey(key)
    end
    -- Of several truncations in a row, each of which copies the string, the first is enough.
    if to >= length and not (top > 0 and log[top - 3] == truncate and log[top - 2] == key) then
      note(truncate, key, length)
    end
    if from >= 0 and from < length and from <= to then
      note('SETRANGE', key, from, read('GETRANGE', key, from, math.min(to, length - 1)))
    end
  end
  local function keepBits(key, offset, bits)
    keepBytes(key, math.floor(offset / 8), math.floor((offset + bits - 1) / 8))
  end

  return after(function(key, first, ...)
    if command == 'APPEND' then
      keepBytes(key, math.huge, math.huge)
    elseif command == 'SETRANGE' then
      -- A number is sent with more digits than tostring shows.
      local from, value = tonumber(first or '') or 0, ...
      keepBytes(key, from, from + (type(value) == 'string' and #value or 32) - 1)
    elseif command == 'SETBIT' then
      keepBits(key, tonumber(first or '') or 0, 1)
    else
      local args = { first, ... }
      for i = 1, #args - 3 do
        if among(string.upper(tostring(args[i])), ' SET INCRBY ') then
          local bits = tonumber(string.sub(tostring(args[i + 1]), 2)) or 1
          local index = tonumber(string.match(tostring(args[i + 2]), '^#(.*)') or '')
          keepBits(key, index and index * bits or tonumber(args[i + 2]) or 0, bits)
        end
      end
    end
  end)
end

local function stringCommand(command)
  if command == 'SET' or command == 'SETNX' then
    return after(function(key, _, option, ...)
      local options = option and { option, ... }
      local at = options and placeOf('NX', options, 1)
      -- After IFEQ and its like, "nx" is a value to compare with.
      local ifMissing = command == 'SETNX'
        or at and not string.find(tostring(options[at - 1]), '^[Ii][Ff]')
      if not ifMissing or read('EXISTS', key) == 0 then
        keepKey(key)
      end
    end)
  elseif command == 'MSET' or command == 'MSETNX' then
    return after(function(...)
      local args = { ... }
      for i = 1, #args, 2 do
        keepKey(args[i])
      end
    end)
  elseif command == 'BITOP' then
    return after(function(_, key)
      keepKey(key)
    end)
  elseif among(command, ' APPEND SETRANGE SETBIT BITFIELD ') then
    return partialWrite(command)
  elseif among(command, ' SETEX PSETEX GETSET GETDEL GETEX INCRBYFLOAT PFADD PFMERGE ') then
    return after(keepKey)
  end
end
