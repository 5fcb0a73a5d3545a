-- Works out when a cost that does not fit will, and starts the penalty if there is one.

local excess, readyAt = used + cost - capacity, now
if cost > capacity then
  readyAt = math.huge
elseif excess > 0 then
  readyAt = freeAt(excess)
  -- What is still running has yet to fail.
  isBusy = attemptsKey > 0 and blockedUntil <= now and excess <= changeAttempts(attemptsKey)
end
if blockedUntil <= now and penalty > 0 and readyAt - now > maxWait and not isBusy then
  blockedUntil, changed = now + penalty, true
end
denial = cost > capacity and 0 or now - (blockedUntil > readyAt and blockedUntil or readyAt)
