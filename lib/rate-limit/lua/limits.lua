-- Decides, charges, refunds, resets and blocks rate limits. Each key is read once, and written at
-- most once, when all is decided.
--
-- KEYS[2..]  the count of one limit for one subject (see parts/state.lua), or its running attempts
-- ARGV[2]    runs of like steps, as parts/run.lua reads them. A step is one action on one count
-- Reply      one string, with three doubles for each step but a TEST:
--            - the capacity that remains, or BUSY if only running attempts keep the cost from fitting
--            - the time until all of it is free
--            - if the cost fits, the time of the charge, which a refund names; if not, minus the time
--              until it does, or 0 for never
--            If the present lies outside a calendar's boundaries, nothing is charged: the first is
--            WRONG_TIME, and the second the present.
--
-- A stored value that makes no sense fails the batch with CORRUPT, before anything is written.
-- All times are in microseconds.
--
-- Redis makes every function and table of a script anew on each call, which would be most of what a
-- lone call costs. So the parts are blocks of statements, which share the locals of `decide`.

--@include ../../redis/lua/batch.lua

-- Several limits are one decision in three moves: a TEST of each but the first, a CONSUME of the
-- first, and a FOLLOW of the others, which charges only if the first did. A limit whose count has
-- come before in the decision takes an ECHO in place of that. Each has the whole cost for its count.
local TEST, PEEK, CONSUME, FOLLOW, ECHO = 1, 2, 3, 4, 5
local REFUND, RESET, BLOCK, CHARGE = 6, 7, 8, 9
local BUSY, WRONG_TIME = -1, -2
-- The first key is the receipt, so its index can stand for an empty count that is never saved.
local NO_KEY = 1
local KEEP_EXPIRY, DELETE = 1, 2

-- Leaves each changed key's new value in `values`. Gives the reply, and for each of those keys its
-- new lifetime in milliseconds, KEEP_EXPIRY or DELETE.
local function decide(values, now)
  local pack, unpackFrom, runs = struct.pack, struct.unpack, ARGV[2]
  local answers, length, writes = { '' }, 0, { false, false }
  -- Whether a TEST of the present decision has failed, and whether its CONSUME has charged.
  local vetoed, admitted = false, false
  local lastLifetime, lastLifetimeText
  --@include parts/state.lua
  local position, size = 1, #runs
  while position <= size do
    --@include parts/run.lua
    for key = firstKey, lastKey do
      --@include parts/load.lua
      for _ = 1, repeats do
        --@include parts/step.lua
      end
      if changed and key ~= NO_KEY then
        --@include parts/save.lua
      end
    end
  end
  return length == 1 and answers[1] or table.concat(answers), writes
end

return serve(#KEYS, function(_, values, now)
  local ok, reply, writes = pcall(decide, values, now)
  if not ok then
    error(
      'CORRUPT: the stored state of this limit makes no sense. Reset the limit for this subject',
      0
    )
  end
  local call, keys = redis.call, KEYS
  for key = 2, #keys do
    local write = writes[key]
    if write == KEEP_EXPIRY then
      call('SET', keys[key], values[key], 'KEEPTTL')
    elseif write == DELETE then
      call('DEL', keys[key])
    elseif write then
      call('SET', keys[key], values[key], 'PX', write)
    end
  end
  return { reply }
end)
