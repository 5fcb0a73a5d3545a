-- Writes on hashes. From Redis 7.4 and Valkey 9 on, each field has an expiry of its own.

--@include handlers.lua

local function hashCommand(command)
  local fieldsExpire = VERSION >= 0x070400 or (redis.VALKEY_VERSION_NUM or 0) >= 0x090000

  local function expireField(key, field, at)
    raw('HPEXPIREAT', key, string.format('%.0f', at), 'FIELDS', 1, field)
  end
  local function keepField(key, field)
    local value = read('HGET', key, field)
    if not value then
      return note('HDEL', key, field)
    end
    local at = fieldsExpire and read('HPEXPIRETIME', key, 'FIELDS', 1, field)[1] or -1
    if at >= 0 then
      note(expireField, key, field, at)
    end
    note('HSET', key, field, value)
  end
  local function keepFields(key, args, from, to, step)
    for i = from, math.min(to, #args), step do
      keepField(key, args[i])
    end
  end

  if among(command, ' HINCRBY HINCRBYFLOAT HSETNX ') then
    return after(keepField)
  elseif command == 'HSET' or command == 'HMSET' then
    return after(function(key, ...)
      keepFields(key, { ... }, 1, math.huge, 2)
    end)
  elseif command == 'HDEL' then
    return after(function(key, ...)
      keepExpiry(key)
      keepFields(key, { ... }, 1, math.huge, 1)
    end)
  elseif
    among(command, ' HEXPIRE HPEXPIRE HEXPIREAT HPEXPIREAT HPERSIST HGETDEL HGETEX HSETEX ')
  then
    local step = command == 'HSETEX' and 2 or 1
    return after(function(key, ...)
      local args = { ... }
      local at = placeOf('FIELDS', args, 1)
      if at then
        keepExpiry(key)
        keepFields(key, args, at + 2, at + 1 + (tonumber(args[at + 1] or '') or 0) * step, step)
      end
    end)
  end
end
