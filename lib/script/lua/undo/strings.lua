-- Writes on strings and bitmaps.

--@include whole-keys.lua
--@include counters.lua

local function keepIfMissing(key)
  if read('EXISTS', key) == 0 then
    keepKey(key)
  end
end

local function keepBeforeSet(key, _, option, ...)
  -- Most often the only option is an expiry, which need not be searched.
  local _, more = ...
  local options = (more or option and option ~= 'PX' and option ~= 'EX') and { option, ... }
  local at = options and placeOf('NX', options, 1)
  -- After IFEQ and its like, "nx" is a value to compare with.
  if at and not string.find(tostring(options[at - 1]), '^[Ii][Ff]') then
    return keepIfMissing(key)
  end
  keepKey(key)
end

local function keepPairs(...)
  local args = { ... }
  for i = 1, #args, 2 do
    keepKey(args[i])
  end
end

-- Writes to a part of a string save only that part, and its length.

local function shorten(key, length)
  raw('SET', key, raw('GETRANGE', key, 0, length - 1), 'KEEPTTL')
end

local function keepBytes(key, from, to)
  local length = read('STRLEN', key)
  if length == 0 then
    return keepKey(key)
  end
  -- Of several shortenings in a row, each of which copies the string, the first is enough.
  if to >= length and not (top > 0 and log[top - 3] == shorten and log[top - 2] == key) then
    note(shorten, key, length)
  end
  if from >= 0 and from < length and from <= to then
    note('SETRANGE', key, from, read('GETRANGE', key, from, math.min(to, length - 1)))
  end
end

local function keepLength(key)
  keepBytes(key, math.huge, math.huge)
end

local function keepRange(key, offset, value)
  -- A number is sent with more digits than tostring shows.
  local from = tonumber(offset or '') or 0
  keepBytes(key, from, from + (type(value) == 'string' and #value or 32) - 1)
end

local function keepBits(key, offset, bits)
  keepBytes(key, math.floor(offset / 8), math.floor((offset + bits - 1) / 8))
end

local function keepBit(key, offset)
  keepBits(key, tonumber(offset or '') or 0, 1)
end

local function keepBitFields(key, ...)
  local args = { ... }
  for i = 1, #args - 3 do
    if among(string.upper(tostring(args[i])), ' SET INCRBY ') then
      local bits = tonumber(string.sub(tostring(args[i + 1]), 2)) or 1
      local index = tonumber(string.match(tostring(args[i + 2]), '^#(.*)') or '')
      keepBits(key, index and index * bits or tonumber(args[i + 2]) or 0, bits)
    end
  end
end

handlers.SET = after(keepBeforeSet)
handlers.SETNX = after(keepIfMissing)
handlers.SETEX = after(keepKey)
handlers.PSETEX = after(keepKey)
handlers.GETSET = after(keepKey)
handlers.GETDEL = after(keepKey)
handlers.GETEX = after(keepKey)
handlers.INCRBYFLOAT = after(keepKey)
handlers.MSET = after(keepPairs)
handlers.MSETNX = after(keepPairs)
handlers.APPEND = after(keepLength)
handlers.SETRANGE = after(keepRange)
handlers.SETBIT = after(keepBit)
handlers.BITFIELD = after(keepBitFields)
handlers.BITOP = after(keepSecondKey)
handlers.PFADD = after(keepKey)
handlers.PFMERGE = after(keepKey)
