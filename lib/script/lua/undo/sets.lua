-- Writes on sets.

--@include whole-keys.lua

--- Notes `inverse` for each member of which SISMEMBER says `changesAt`.
local function keepMemberships(inverse, changesAt, key, ...)
  local members = { ... }
  for i, isMember in ipairs(read('SMISMEMBER', key, ...)) do
    if isMember == changesAt then
      note(inverse, key, members[i])
    end
  end
end

--- SADD or SREM. Of a single member, the reply tells whether anything changed.
local function changingMembers(inverse, changesAt)
  return function(name, ...)
    local key, member, more = ...
    if more ~= nil then
      keepMemberships(inverse, changesAt, ...)
    end
    local changed = raw(name, ...)
    if more == nil and changed == 1 then
      note(inverse, key, member)
    end
    return changed
  end
end

local function popMembers(name, key, ...)
  keepExpiry(key)
  local popped = raw(name, key, ...)
  if type(popped) == 'string' then
    note('SADD', key, popped)
  elseif popped then
    -- In RESP3 the members are the keys of `set`.
    for member, value in pairs(popped.set or popped) do
      note('SADD', key, popped.set and member or value)
    end
  end
  return popped
end

local function keepMovedMember(from, to, member)
  if read('SISMEMBER', from, member) == 1 then
    keepExpiry(from)
    note('SADD', from, member)
    if read('SISMEMBER', to, member) == 0 then
      note('SREM', to, member)
    end
  end
end

handlers.SADD = changingMembers('SREM', 0)
handlers.SREM = after(keepExpiry, changingMembers('SADD', 1))
handlers.SPOP = popMembers
handlers.SMOVE = after(keepMovedMember)
handlers.SUNIONSTORE = after(keepKey)
handlers.SINTERSTORE = after(keepKey)
handlers.SDIFFSTORE = after(keepKey)
