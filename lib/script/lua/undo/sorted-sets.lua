-- Writes on sorted sets. Scores stay the text that Redis gave, which is exact.

--@include whole-keys.lua

local function keepScore(key, member)
  local score = read('ZSCORE', key, member)
  if score then
    note('ZADD', key, score, member)
  else
    note('ZREM', key, member)
  end
  return score
end

local function keepScores(key, members, from, step)
  for i = from, #members, step do
    keepScore(key, members[i])
  end
end

--- Members and scores come in turn, or as pairs; in RESP3 a score is { double = ... }.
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

--- After any flags, each member is the last of `width` arguments.
local function addingScores(width)
  local wasNew = false
  return function(name, ...)
    local key, score, member = ...
    if select('#', ...) == 3 then
      -- While members are new, the reply to NX says all that a question would.
      if wasNew and raw(name, key, 'NX', score, member) == 1 then
        note('ZREM', key, member)
        return 1
      end
      wasNew = not keepScore(key, member)
    else
      local args, at = { ... }, 2
      while among(string.upper(tostring(args[at])), ' NX XX GT LT CH INCR ') do
        at = at + 1
      end
      keepScores(key, args, at + width - 1, width)
    end
    return raw(name, ...)
  end
end

local function keepRaisedScore(key, _, member)
  keepScore(key, member)
end

local function keepRemovedScores(key, ...)
  keepExpiry(key)
  keepScores(key, { ... }, 1, 1)
end

--- `range` is the command that reads what this one removes.
local function removingRange(range)
  return function(name, ...)
    local key, min, max = ...
    local removed = read(range, key, min, max, 'WITHSCORES')
    if removed[1] then
      keepExpiry(key)
      noteRemoved(key, removed, 1)
    elseif select('#', ...) == 3 then
      return 0
    end
    return raw(name, ...)
  end
end

local function keepLexicalRange(key, min, max)
  local least = read('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
  if least ~= read('ZRANGE', key, -1, -1, 'WITHSCORES')[2] then
    -- With mixed scores, Redis does not say which members are in the range.
    return keepKey(key)
  end
  keepExpiry(key)
  keepScores(key, read('ZRANGEBYLEX', key, min, max), 1, 1)
end

local function popScores(name, key, ...)
  keepExpiry(key)
  local popped = raw(name, key, ...)
  noteRemoved(key, popped, 1)
  return popped
end

local function popScoresOfAny(name, ...)
  keepExpiriesOfPop(string.upper(name), { ... })
  local reply = raw(name, ...)
  if reply and type(reply[2]) == 'table' then
    noteRemoved(reply[1], reply[2], 1)
  elseif reply then
    noteRemoved(reply[1], reply, 2)
  end
  return reply
end

handlers.ZADD = addingScores(2)
handlers.GEOADD = addingScores(3)
handlers.ZINCRBY = after(keepRaisedScore)
handlers.ZREM = after(keepRemovedScores)
handlers.ZREMRANGEBYSCORE = removingRange('ZRANGEBYSCORE')
handlers.ZREMRANGEBYRANK = removingRange('ZRANGE')
handlers.ZREMRANGEBYLEX = after(keepLexicalRange)
handlers.ZPOPMIN = popScores
handlers.ZPOPMAX = popScores
handlers.BZPOPMIN = popScoresOfAny
handlers.BZPOPMAX = popScoresOfAny
handlers.ZMPOP = popScoresOfAny
handlers.BZMPOP = popScoresOfAny
handlers.ZUNIONSTORE = after(keepKey)
handlers.ZINTERSTORE = after(keepKey)
handlers.ZDIFFSTORE = after(keepKey)
handlers.ZRANGESTORE = after(keepKey)
handlers.GEOSEARCHSTORE = after(keepKey)
