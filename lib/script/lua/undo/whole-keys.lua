-- Saves a whole key, for writes that replace it or have no cheap inverse.

--@include helpers.lua

--- Moves or copies a key aside, to be renamed back on failure. False if Redis refuses. `parked`
--- lists the spare keys, which last only as long as the call. script-version.ts declares them.
local function park(command, key)
  parked = parked or {}
  local spare = KEYS[1] .. ':undo:' .. #parked
  local reply = not away and redis.pcall(command, key, spare)
  if not reply or reply == 0 or type(reply) == 'table' and reply.err then
    return false
  end
  parked[#parked + 1] = spare
  note('RENAME', spare, key)
  return true
end

local function dropParked()
  for _, spare in ipairs(parked) do
    if type(redis.pcall('UNLINK', spare)) == 'table' then
      redis.pcall('DEL', spare)
    end
  end
  parked = nil
end

--- Makes the trim that a stream is owed (see trims.lua), for good.
local function finishTrim(key)
  local trim = trims[key]
  trims[key] = nil
  local strategy = trim.maxLength and 'MAXLEN' or 'MINID'
  local threshold = trim.maxLength and string.format('%d', trim.maxLength + trim.added)
  local words = { strategy, trim.sign, threshold or trim.threshold, 'LIMIT', trim.limit }
  -- Each command would have had its own LIMIT.
  repeat
    trim.times = trim.times - 1
  until raw('XTRIM', key, unpack(words, 1, trim.limit and 5 or 3)) == 0 or trim.times == 0
end

--- Notes a collection's whole content. False if an ACL denies RESTORE, as -@dangerous does.
local function noteDump(key)
  if mayRestore == nil then
    -- On a key that exists this probe writes nothing.
    local answer = redis.pcall('RESTORE', key, 0, '').err
    mayRestore = (string.find(answer, 'BUSYKEY') or string.find(answer, 'OOM ')) ~= nil
  end
  if mayRestore then
    note(function(_, dump)
      return dump and raw('RESTORE', key, 0, dump, 'REPLACE') or raw('DEL', key)
    end, key, read('DUMP', key))
  end
  return mayRestore
end

--- `value` is what a protected GET gave for the key.
local function saveKey(key, value)
  if not value then
    note('DEL', key)
  elseif type(value) == 'string' then
    keepExpiry(key)
    note('SET', key, value)
  else
    keepExpiry(key)
    if not (noteDump(key) or park('COPY', key)) then
      refuse('This write', ', because Redis allows neither RESTORE nor COPY here')
    end
  end
  whole = whole or {}
  whole[nameOf(key)] = true
  if TRIMS then
    if trims and trims[nameOf(key)] then
      finishTrim(nameOf(key))
    end
  end
end

local function keepKey(key)
  present = nil
  if not (whole and whole[nameOf(key)]) then
    saveKey(key, redis.pcall('GET', key))
  end
end

local function keepSecondKey(_, key)
  return key and keepKey(key)
end
