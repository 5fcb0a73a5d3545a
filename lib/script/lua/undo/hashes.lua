-- Writes on hashes.

--@include whole-keys.lua

--- After this many log entries in a row for one hash, a copy is likely to be cheaper than more.
local MANY_FIELDS = 16

local function expireField(key, field, at)
  raw('HPEXPIREAT', key, string.format('%.0f', at), 'FIELDS', 1, field)
end

--- Saves a hash whole if Redis keeps it in one block, which bounds its size. True if it has.
local function keepSmallHash(key)
  local encoding = redis.pcall('OBJECT', 'ENCODING', key)
  if encoding == 'listpack' or encoding == 'ziplist' then
    keepExpiry(key)
    if select(2, pcall(noteDump, key)) == true then
      whole = whole or {}
      whole[nameOf(key)] = true
      return true
    end
  end
end

local function keepField(key, field)
  if whole and whole[nameOf(key)] then
    return
  end
  local isDue = top > 0 and top % (4 * MANY_FIELDS) == 0 and log[top + 2 - 4 * MANY_FIELDS] == key
  if isDue and log[top - 2] == key and keepSmallHash(key) then
    return
  end
  local value = read('HGET', key, field)
  if not value then
    return note('HDEL', key, field)
  end
  if VERSION >= FIELD_EXPIRIES or (redis.VALKEY_VERSION_NUM or 0) >= VALKEY_FIELD_EXPIRIES then
    local at = read('HPEXPIRETIME', key, 'FIELDS', '1', field)[1]
    if at >= 0 then
      note(expireField, key, field, at)
    end
  end
  note('HSET', key, field, value)
end

local function keepFields(key, args, from, to, step)
  for i = from, math.min(to, #args), step do
    keepField(key, args[i])
  end
end

local function setFields(name, ...)
  local key, field, _, more = ...
  if more == nil then
    keepField(key, field)
  -- One question settles all the fields of a new hash.
  elseif read('HLEN', key) == 0 then
    note('DEL', key)
  else
    keepFields(key, { ... }, 2, math.huge, 2)
  end
  return raw(name, ...)
end

local function keepDeletedFields(key, ...)
  keepExpiry(key)
  keepFields(key, { ... }, 1, math.huge, 1)
end

--- For commands with `FIELDS count`, after which each field takes up `width` arguments.
local function listedFields(width)
  return after(function(key, ...)
    local args = { ... }
    local at = placeOf('FIELDS', args, 1)
    if at then
      keepExpiry(key)
      keepFields(key, args, at + 2, at + 1 + (tonumber(args[at + 1] or '') or 0) * width, width)
    end
  end)
end

handlers.HSET = setFields
handlers.HMSET = setFields
handlers.HSETNX = after(keepField)
handlers.HINCRBY = after(keepField)
handlers.HINCRBYFLOAT = after(keepField)
handlers.HDEL = after(keepDeletedFields)
handlers.HEXPIRE = listedFields(1)
handlers.HPEXPIRE = listedFields(1)
handlers.HEXPIREAT = listedFields(1)
handlers.HPEXPIREAT = listedFields(1)
handlers.HPERSIST = listedFields(1)
handlers.HGETDEL = listedFields(1)
handlers.HGETEX = listedFields(1)
handlers.HSETEX = listedFields(2)
