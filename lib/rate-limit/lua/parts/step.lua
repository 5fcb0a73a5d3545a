-- Does the run's action on the present count, and answers it.

-- A debt grows no further, so that every sum stays exact.
local MAX_USED = 4e15
local ANSWER = '<ddd'

-- How much to charge, how the running attempts change, and the third figure of a denial.
local charged, attempted, denial, isBusy = 0, 0, nil, false
if action <= ECHO then
  local fits = action >= FOLLOW and admitted or used + cost <= capacity and blockedUntil <= now
  if action == TEST then
    vetoed = vetoed or not fits
  elseif action == CONSUME then
    admitted, vetoed = fits and not vetoed, false
  end
  if action >= CONSUME and admitted then
    charged, attempted = action == ECHO and 0 or cost, running
  elseif action ~= TEST and not fits then
    --@include deny.lua
  end
elseif action == REFUND then
  attempted = -running
  if used > 0 and cost > 0 and chargedAt >= since and chargedAt <= now + 2 * AHEAD then
    local freed = refund(cost, chargedAt)
    used, changed = used > freed and used - freed or 0, true
  end
elseif action == BLOCK then
  blockedUntil, changed = math.max(blockedUntil, now + penalty), true
elseif action == CHARGE then
  -- It is recorded whether or not it fits.
  charged = math.min(cost, MAX_USED - used)
end

-- A reset, or a failover, can leave the count a little ahead of the clock.
local time = at > now and at or now
if charged > 0 then
  if used == 0 then
    since, part, rate, tail = time - 0.5, 0, limit, ''
  end
  charge(charged, time, limit)
  used, at, changed = used + charged, time, true
end
if attemptsKey > 0 and (action == REFUND or attempted > 0) then
  changeAttempts(attemptsKey, owner, attempted)
end

if action ~= TEST or changed then
  idleAt = used > 0 and freeAt(used) or now
  idleAt = blockedUntil > idleAt and blockedUntil or idleAt
  if not (idleAt < OUT_OF_RANGE) then
    error('a time is out of range')
  end
end

if action ~= TEST then
  local remaining, resetAt = blockedUntil > now and 0 or capacity - used, idleAt
  if untilMore == 1 then
    local amount = math.min(math.max(used - capacity + 1, blockedUntil > now and 0 or 1), used)
    resetAt = math.max(amount > 0 and freeAt(amount) or now, blockedUntil)
  end
  remaining, length = remaining > 0 and remaining or isBusy and BUSY or 0, length + 1
  answers[length] = isWrongTime and pack(ANSWER, WRONG_TIME, now, 0)
    or pack(ANSWER, remaining, resetAt - now, denial or time)
end

-- A reset answers with the figures from before it. The next charge is then later than any so far.
if action == RESET then
  at, used, blockedUntil, idleAt, changed = time + 1, 0, 0, now, true
end
