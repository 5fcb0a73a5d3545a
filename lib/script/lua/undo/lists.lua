-- Writes on lists. A side is 'L' or 'R'. No inverse here is harmless to repeat, so each is noted
-- only after its command has succeeded.

--@include helpers.lua

local function sideOf(word)
  return string.upper(string.sub(word, 1, 1))
end

local function notePopped(key, side, popped)
  if type(popped) == 'string' then
    return note(side .. 'PUSH', key, popped)
  end
  for _, element in ipairs(popped or {}) do
    note(side .. 'PUSH', key, element)
  end
end

local function pushing(inverse)
  return function(name, key, ...)
    local length = raw(name, key, ...)
    if length > 0 then
      note(inverse, key, select('#', ...))
    end
    return length
  end
end

local function popping(side)
  return function(name, key, ...)
    keepExpiry(key)
    local popped = raw(name, key, ...)
    notePopped(key, side, popped)
    return popped
  end
end

local function popFromAny(name, ...)
  local side = keepExpiriesOfPop(string.upper(name), { ... }) or string.sub(name, 2)
  local reply = raw(name, ...)
  if reply then
    notePopped(reply[1], sideOf(side), reply[2])
  end
  return reply
end

--- Unless the command `namesSides`, it moves from the right to the left.
local function moving(namesSides)
  return function(name, from, to, ...)
    keepExpiry(from)
    local moved, out, into = raw(name, from, to, ...), ...
    if moved then
      notePopped(from, namesSides and sideOf(out) or 'R', moved)
      note((namesSides and sideOf(into) or 'L') .. 'POP', to)
    end
    return moved
  end
end

local function setElement(name, key, index, ...)
  local old = read('LINDEX', key, index)
  local reply = raw(name, key, index, ...)
  note('LSET', key, index, old)
  return reply
end

local function trimList(name, key, start, stop, ...)
  local length, first, last = read('LLEN', key), tonumber(start or ''), tonumber(stop or '')
  first, last = math.floor(first or 0), math.floor(last or -1)
  first = math.min(first < 0 and first + length or first, length)
  last = math.max(last < 0 and last + length or last, first - 1, -1)
  local head = first > 0 and read('LRANGE', key, 0, first - 1)
  local tail = last < length - 1 and read('LRANGE', key, last + 1, -1) or {}
  keepExpiry(key)
  local reply = raw(name, key, start, stop, ...)
  notePopped(key, 'L', head)
  for i = #tail, 1, -1 do
    note('RPUSH', key, tail[i])
  end
  return reply
end

-- Undoing a write in the middle of a list walks as far into the list as the command did.

local function takeOff(key, side, count)
  return count > 0 and raw(side .. 'POP', key, count) or {}
end

local function removeAt(key, index)
  local before = takeOff(key, 'L', index + 1)
  for i = index, 1, -1 do
    raw('LPUSH', key, before[i])
  end
end

--- `depths` count from `side`, and rise.
local function insertAt(key, element, depths)
  local side, last = depths.side, #depths
  local others = takeOff(key, side, depths[last] + 1 - last)
  for depth = depths[last], 0, -1 do
    if depths[last] == depth then
      raw(side .. 'PUSH', key, element)
      last = last - 1
    else
      raw(side .. 'PUSH', key, table.remove(others))
    end
  end
end

local function insertElement(name, key, where, pivot, ...)
  local index = read('LPOS', key, pivot)
  local length = raw(name, key, where, pivot, ...)
  if length > 0 then
    keepExpiry(key)
    note(removeAt, key, string.upper(where) == 'AFTER' and index + 1 or index)
  end
  return length
end

local function removeElements(name, key, count, element, ...)
  local wanted, length = tonumber(count or '') or 0, read('LLEN', key)
  local most = string.format('%d', math.min(math.ceil(math.abs(wanted)), length))
  local depths = read('LPOS', key, element, 'RANK', wanted < 0 and '-1' or '1', 'COUNT', most)
  keepExpiry(key)
  local removed = raw(name, key, count, element, ...)
  if removed > 0 then
    depths.side = wanted < 0 and 'R' or 'L'
    for i = 1, wanted < 0 and #depths or 0 do
      depths[i] = length - 1 - depths[i]
    end
    note(insertAt, key, element, depths)
  end
  return removed
end

handlers.LPUSH = pushing('LPOP')
handlers.LPUSHX = pushing('LPOP')
handlers.RPUSH = pushing('RPOP')
handlers.RPUSHX = pushing('RPOP')
handlers.LPOP = popping('L')
handlers.RPOP = popping('R')
handlers.BLPOP = popFromAny
handlers.BRPOP = popFromAny
handlers.LMPOP = popFromAny
handlers.BLMPOP = popFromAny
handlers.LMOVE = moving(true)
handlers.BLMOVE = moving(true)
handlers.RPOPLPUSH = moving(false)
handlers.BRPOPLPUSH = moving(false)
handlers.LSET = setElement
handlers.LTRIM = trimList
handlers.LINSERT = insertElement
handlers.LREM = removeElements
