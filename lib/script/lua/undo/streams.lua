-- Writes on streams. An entry that is gone cannot be put back, so all but XADD save the stream.
--
-- The trim that XADD asks for waits until the call has succeeded. If the script uses the stream
-- again before that, it must see it trimmed: only then is the stream saved whole.
-- `trims` has, for each stream, the arguments of the XTRIM that it is owed, and how many `times`.

--@include whole-keys.lua

local function finishTrims(only)
  for key, trim in pairs(trims) do
    if key == (only or key) then
      trims[key] = nil
      -- Each XADD would have had its own LIMIT.
      repeat
        trim.times = trim.times - 1
      until raw('XTRIM', key, unpack(trim)) == 0 or trim.times == 0
    end
  end
  trims = next(trims) and trims
end

local function settleTrims(only)
  for key, trim in pairs(trims) do
    if key == (only or key) and not (trim.maxLength and read('XLEN', key) <= trim.maxLength) then
      keepKey(key)
    end
  end
  finishTrims(only)
end

local function beforeTrimmedUse(name, ...)
  local command = string.upper(tostring(name))
  local blind = [[ XADD PUBLISH SPUBLISH EXISTS TYPE TTL PTTL EXPIRETIME PEXPIRETIME |
    | EXPIRE PEXPIRE EXPIREAT PEXPIREAT PERSIST ]]
  if among(command, blind) then
    return
  end
  -- Past their key, these take a stream's name only as data, as an index of streams does.
  local oneKey = [[ SET SETEX PSETEX SETNX SADD SREM SISMEMBER ZADD ZINCRBY ZREM ZSCORE |
    | HSET HMSET HSETNX HINCRBY HGET HEXISTS HDEL LPUSH RPUSH LREM ]]
  for _, argument in ipairs(among(command, oneKey) and { (...) } or { ... }) do
    if trims and trims[argument] then
      settleTrims(argument)
    end
  end
end

local function streamCommand(command)
  --- Gives the place of the id and the trim clause, or nothing for options that are not plain.
  local function parseAdd(args, at, withoutId)
    local function word(i)
      return string.upper(tostring(args[i]))
    end
    local function isCount(i)
      return word(i) == '0' or #word(i) < 14 and string.find(word(i), '^[1-9]%d*$')
    end
    local from, trim = at, nil
    if word(at) == 'MAXLEN' or word(at) == 'MINID' then
      local rough = word(at + 1) == '~'
      at = at + ((rough or word(at + 1) == '=') and 2 or 1)
      local byLength = word(from) == 'MAXLEN'
      local ms, sequence = string.match(word(at), '^(%d+)%-(%d+)$')
      if not (isCount(at) or not byLength and ms and #ms < 20 and #sequence < 20) then
        return
      end
      local maxLength = byLength and tonumber(args[at])
      at = at + (rough and word(at + 1) == 'LIMIT' and isCount(at + 2) and 3 or 1)
      trim = { maxLength = maxLength, times = 0, unpack(args, from, at - 1) }
      trim.text = table.concat(trim, ' ')
    end
    if withoutId or string.find(word(at), '^[%d*]') then
      return at, trim
    end
  end

  if command == 'XADD' then
    return function(name, key, ...)
      local args, stream = { ... }, tostring(key)
      local from = string.upper(tostring(args[1])) == 'NOMKSTREAM' and 2 or 1
      local idAt, trim = parseAdd(args, from)
      local owed = trims and trims[stream]
      if owed and not (trim and trim.text == owed.text) then
        settleTrims(stream)
        owed = nil
      end
      local plain = idAt and stream == key and #args == select('#', ...)
      if not plain or whole and whole[key] and not owed or read('EXISTS', key) == 0 then
        keepKey(key)
        return raw(name, key, ...)
      end
      for _ = from, idAt - 1 do
        table.remove(args, from)
      end
      local id = raw(name, key, unpack(args))
      note('XDEL', key, id)
      if trim then
        trims, trim = trims or {}, owed or trim
        trims[key], trim.times = trim, trim.times + 1
      end
      return id
    end
  elseif command == 'XTRIM' then
    return after(function(key, ...)
      local _, trim = parseAdd({ ... }, 1, true)
      if not (trim and trim.maxLength and read('XLEN', key) <= trim.maxLength) then
        keepKey(key)
      end
    end)
  elseif among(command, ' XACK XAUTOCLAIM XCLAIM XDEL XSETID ') then
    return after(keepKey)
  elseif command == 'XGROUP' then
    return after(function(_, key)
      return key and keepKey(key)
    end)
  elseif command == 'XREADGROUP' then
    return after(function(...)
      local args = { ... }
      local at = placeOf('STREAMS', args, 4) or #args
      for i = at + 1, at + (#args - at) / 2 do
        keepKey(args[i])
      end
    end)
  end
end
