-- Writes on sets.

--@include handlers.lua

local function setCommand(command)
  if command == 'SADD' or command == 'SREM' then
    local removes = command == 'SREM'
    local inverse, changesAt = removes and 'SADD' or 'SREM', removes and 1 or 0
    return function(name, key, ...)
      if removes then
        keepExpiry(key)
      end
      local members = { ... }
      for i, isMember in ipairs(read('SMISMEMBER', key, ...)) do
        if isMember == changesAt then
          note(inverse, key, members[i])
        end
      end
      return raw(name, key, ...)
    end
  elseif command == 'SPOP' then
    return function(name, key, ...)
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
  elseif command == 'SMOVE' then
    return after(function(from, to, member)
      if read('SISMEMBER', from, member) == 1 then
        keepExpiry(from)
        note('SADD', from, member)
        if read('SISMEMBER', to, member) == 0 then
          note('SREM', to, member)
        end
      end
    end)
  end
end
