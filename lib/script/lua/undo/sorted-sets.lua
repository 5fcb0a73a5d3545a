-- Writes on sorted sets. Scores stay the text that Redis gave, which is exact.

--@include whole-keys.lua

local function sortedSetCommand(command)
  local function keepMembers(key, members, from, step)
    for i = from, #members, step do
      local score = read('ZSCORE', key, members[i])
      if score then
        note('ZADD', key, score, members[i])
      else
        note('ZREM', key, members[i])
      end
    end
  end
  -- Members and scores come in turn, or as pairs; in RESP3 a score is { double = ... }.
  local function noteRemoved(key, list, from)
    local nested = type(list[from]) == 'table'
    for i = from, #list, nested and 1 or 2 do
      local member, score = list[i], list[i + 1]
      if nested then
        member, score = member[1], member[2]
      end
      note('ZADD', key, type(score) == 'table' and score.double or score, member)
    end
  end

  if command == 'ZADD' or command == 'GEOADD' then
    local width = command == 'ZADD' and 2 or 3
    return after(function(key, ...)
      local args, flags = { ... }, 0
      while among(string.upper(tostring(args[flags + 1])), ' NX XX GT LT CH INCR ') do
        flags = flags + 1
      end
      keepMembers(key, args, flags + width, width)
    end)
  elseif command == 'ZINCRBY' then
    return after(function(key, _, member)
      keepMembers(key, { member }, 1, 1)
    end)
  elseif command == 'ZREM' then
    return after(function(key, ...)
      keepExpiry(key)
      keepMembers(key, { ... }, 1, 1)
    end)
  elseif command == 'ZREMRANGEBYSCORE' or command == 'ZREMRANGEBYRANK' then
    local range = command == 'ZREMRANGEBYRANK' and 'ZRANGE' or 'ZRANGEBYSCORE'
    return after(function(key, min, max)
      keepExpiry(key)
      noteRemoved(key, read(range, key, min, max, 'WITHSCORES'), 1)
    end)
  elseif command == 'ZREMRANGEBYLEX' then
    return after(function(key, min, max)
      local least = read('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
      if least ~= read('ZRANGE', key, -1, -1, 'WITHSCORES')[2] then
        -- With mixed scores, Redis does not say which members are in the range.
        return keepKey(key)
      end
      keepExpiry(key)
      keepMembers(key, read('ZRANGEBYLEX', key, min, max), 1, 1)
    end)
  elseif command == 'ZPOPMIN' or command == 'ZPOPMAX' then
    return function(name, key, ...)
      keepExpiry(key)
      local popped = raw(name, key, ...)
      noteRemoved(key, popped, 1)
      return popped
    end
  elseif among(command, ' BZPOPMIN BZPOPMAX ZMPOP BZMPOP ') then
    return function(name, ...)
      keepExpiriesOfPop(command, { ... })
      local reply = raw(name, ...)
      if reply and type(reply[2]) == 'table' then
        noteRemoved(reply[1], reply[2], 1)
      elseif reply then
        noteRemoved(reply[1], reply, 2)
      end
      return reply
    end
  end
end
