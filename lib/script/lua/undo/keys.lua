-- Writes on keys of any type.

--@include trims.lua

local function isLarge(key)
  local kind = read('TYPE', key).ok
  local size = kind == 'hash' and 'HLEN'
    or kind == 'list' and 'LLEN'
    or kind == 'set' and 'SCARD'
    or kind == 'zset' and 'ZCARD'
    or kind == 'stream' and 'XLEN'
  return size and read(size, key) > 1000
end

--- A large key is moved aside, which costs the same at any size. The command then deletes a
--- stand-in, so that its reply and its keyspace event are the usual ones.
local function deleteKeys(name, ...)
  local given, large = { ... }, nil
  present = nil
  for i = 1, select('#', ...) do
    local key = given[i]
    local value = not (whole and whole[nameOf(key)]) and redis.pcall('GET', key)
    if type(value) == 'table' and isLarge(key) then
      large = large or {}
      large[#large + 1] = key
    elseif value then
      saveKey(key, value)
    end
  end
  if large then
    -- If an ACL denies the command, it must fail before anything has moved. The receipt is free to
    -- delete: it is written after the last call.
    raw(name, KEYS[1])
    for _, key in ipairs(large) do
      keepExpiry(key)
      if park('RENAME', key) then
        raw('SET', key, '')
      end
      keepKey(key)
    end
  end
  return raw(name, ...)
end

--- The command's time is in `unit` milliseconds, from now or else `absolute`.
local function expiring(unit, absolute)
  -- A time that has passed deletes the key, and on older servers the clock moves meanwhile.
  local margin = VERSION >= FROZEN_TIME and 0 or 50
  return function(name, ...)
    local key, time = ...
    local left = tonumber(time or '')
    if left and left * unit - (absolute and nowMs() or 0) <= margin then
      keepKey(key)
    else
      keepExpiry(key)
    end
    return raw(name, ...)
  end
end

local function renaming(replaces)
  return seeingTrims(function(name, from, to, ...)
    local moves = nameOf(from) ~= nameOf(to)
    keepExpiry(from)
    if moves and replaces then
      keepKey(to)
    end
    present = nil
    local reply = raw(name, from, to, ...)
    if moves and reply ~= 0 then
      -- The value goes back as it was at this point, so later writes to it need their entries.
      if whole then
        whole[nameOf(from)], whole[nameOf(to)] = nil, nil
      end
      note('RENAME', to, from)
    end
    return reply
  end)
end

local function keepCopyTarget(_, to, ...)
  if placeOf('DB', { ... }, 1) then
    refuse('COPY to another database')
  end
  keepKey(to)
end

--- For reads that write if they have a STORE among their options, which start at `first`.
local function storing(first)
  return after(function(...)
    local args, i = { ... }, first
    while i < #args do
      local word = string.upper(tostring(args[i]))
      if word == 'STORE' or word == 'STOREDIST' then
        keepKey(args[i + 1])
      end
      i = i + (among(word, ' STORE STOREDIST BY GET ') and 2 or 1)
    end
  end)
end

handlers.DEL = seeingTrims(deleteKeys)
handlers.UNLINK = seeingTrims(deleteKeys)
handlers.EXPIRE = expiring(1000, false)
handlers.PEXPIRE = expiring(1, false)
handlers.EXPIREAT = expiring(1000, true)
handlers.PEXPIREAT = expiring(1, true)
handlers.PERSIST = after(keepExpiry)
handlers.RENAME = renaming(true)
handlers.RENAMENX = renaming(false)
handlers.COPY = seeingTrims(after(keepCopyTarget))
handlers.RESTORE = after(keepKey)
handlers.SORT = storing(2)
handlers.GEORADIUS = storing(5)
handlers.GEORADIUSBYMEMBER = storing(5)
