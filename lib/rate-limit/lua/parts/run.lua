-- Reads the next run, which takes `repeats` steps on each key from `firstKey` to `lastKey`.
--
-- capacity  the most that may be in use: a token bucket's burst, or else the limit
-- penalty   how long a denial blocks the subject, or how long a BLOCK lasts
-- maxWait   how long the caller waits for capacity. A denial that it waits out brings no penalty
-- hasMore   1 if the fields below follow

local action, kind, hasMore, firstKey, lastKey, repeats, limit, capacity, cost, penalty, maxWait
action, kind, hasMore, firstKey, lastKey, repeats, window, limit, capacity, cost, penalty, maxWait, position =
  unpackFrom('<BBBddddddddd', runs, position)

-- untilMore    1 to tell when more is free, and not when all is
-- isFormer     1 for a subject's former spelling, which limits nothing unless release 0.1.0 began it
-- chargedAt    the time of the charge that a REFUND names
-- attemptsKey  the index of the key of running attempts, or 0; then the process that owns this one,
--              and how much begins or ends
-- boundaries   how many of a calendar's boundaries follow
local untilMore, isFormer, chargedAt, attemptsKey, owner, running = 0, 0, 0, 0, 0, 0
local isWrongTime = false
windowEnd = nil
if hasMore == 1 then
  local boundaries, before
  untilMore, isFormer, boundaries, chargedAt, attemptsKey, owner, running, position =
    unpackFrom('<BBBdddd', runs, position)
  for _ = 1, boundaries do
    local boundary
    boundary, position = unpackFrom('<d', runs, position)
    if before and before <= now and now < boundary then
      windowEnd = boundary
    end
    before = boundary
  end
  local stored = isFormer == 1 and values[firstKey]
  local isFromFirstRelease = stored
    and #stored >= HEADER_SIZE
    and select(4, unpackFrom(HEADER, stored)) % 1 == 0
  local isVoid = isFormer == 1 and not isFromFirstRelease
  isWrongTime = boundaries > 0 and not windowEnd and not isVoid
  if isVoid or isWrongTime then
    firstKey, lastKey, repeats = NO_KEY, NO_KEY, repeats * (lastKey - firstKey + 1)
    action, capacity = action > ECHO and PEEK or action, isWrongTime and -1 or 1e12
    cost, penalty, attemptsKey = 0, 0, 0
  elseif attemptsKey > 0 and not changeAttempts then
    --@include attempts.lua
  end
end

if kind ~= algorithm then
  algorithm = kind
  if kind == 1 then
    --@include ../algorithms/sliding-window.lua
  elseif kind == 2 then
    --@include ../algorithms/token-bucket.lua
  elseif kind == 3 then
    --@include ../algorithms/fixed-window.lua
  else
    --@include ../algorithms/calendar-window.lua
  end
end
