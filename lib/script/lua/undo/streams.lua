-- Writes on streams. All but XADD and XTRIM (see trims.lua) save the stream whole.

--@include trims.lua

--- Gives the place of the id among XADD's arguments after the key, and the trim before it. Gives
--- nothing for options that are not plain.
local function parseAdd(...)
  if ... == '*' then
    return 1
  end
  local from = string.upper(tostring((...))) == 'NOMKSTREAM' and 2 or 1
  local trim, words = parseTrim(select(from, ...))
  local at = from + (words or 0)
  local id = select(at, ...)
  if id == '*' or string.find(tostring(id), '^[%d*]') then
    return at, trim
  end
end

local function addEntry(name, key, ...)
  local idAt, trim = parseAdd(...)
  local owed = trims and trims[key]
  -- A trim to a length can wait behind more entries, unless it would empty the stream.
  if owed and not (trim and isSameTrim(trim, owed) or not trim and (owed.maxLength or 0) > 0) then
    settleTrims(key)
    owed = nil
  end
  if not idAt or type(key) ~= 'string' or whole and whole[key] or not exists(key) then
    keepKey(key)
    return raw(name, key, ...)
  end
  local id = raw(name, key, select(idAt, ...))
  seen(key)
  note('XDEL', key, id)
  if trim then
    deferTrim(key, trim)
  elseif owed then
    owed.added = owed.added + 1
  end
  return id
end

--- Only of an exact MAXLEN is the reply known beforehand. Other trims wait only if it is `unread`.
local function trimming(unread)
  return function(name, key, ...)
    local trim, words = parseTrim(...)
    local plain = words == select('#', ...) and type(key) == 'string'
    if plain and trims and trims[key] and not (unread and isSameTrim(trim, trims[key])) then
      settleTrims(key)
    end
    if plain and not (whole and whole[key]) then
      local excess = read('XLEN', key) - (trim.maxLength or 0)
      if excess <= 0 then
        return raw(name, key, ...)
      elseif unread or trim.maxLength and trim.sign == '=' then
        deferTrim(key, trim)
        return excess
      end
    end
    keepKey(key)
    return raw(name, key, ...)
  end
end

local function keepReadStreams(...)
  local args = { ... }
  local at = placeOf('STREAMS', args, 4) or #args
  for i = at + 1, at + (#args - at) / 2 do
    keepKey(args[i])
  end
end

handlers.XADD = addEntry
handlers.XTRIM = trimming(false)
handlers.XTRIM_UNREAD = trimming(true)
handlers.XACK = after(keepKey)
handlers.XAUTOCLAIM = after(keepKey)
handlers.XCLAIM = after(keepKey)
handlers.XDEL = after(keepKey)
handlers.XSETID = after(keepKey)
handlers.XGROUP = after(keepSecondKey)
handlers.XREADGROUP = after(keepReadStreams)
handlers.XLEN = seeingTrims(raw)
handlers.XRANGE = seeingTrims(raw)
handlers.XREVRANGE = seeingTrims(raw)
handlers.XREAD = seeingTrims(raw)
handlers.XPENDING = seeingTrims(raw)
handlers.XINFO = seeingTrims(raw)
handlers.DUMP = seeingTrims(raw)
