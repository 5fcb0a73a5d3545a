-- What a server does as one of a quorum. All of them order their queues by the same tickets, and a
-- contender that misses a majority gives back what it got. So the first in line comes to hold a
-- reservation on every server, and a split vote ends with one winner.
--
-- Included at the end of actions.lua, on whose actions it builds.

-- An acquire whose refusal also names the holder, unless it is only reserved after a split vote.
local function contend(lock, token, ms, ticket)
  local result = acquire(lock, token, ms, ticket)
  if result == BUSY then
    result = { 0, next_expiry(lock), 0, 0 }
  end
  if type(result) == 'table' and result[1] ~= UNDECLARED then
    result[5], result[6] = 0, lock.fence > 0 and lock.token or ''
  end
  return result
end

-- Gives the lock back, if this contender has it, and puts the contender in line under `ticket`.
local function step_back(lock, token, _, ticket)
  if remove_holder(lock, token) then
    lock.fence = 0
  end
  enqueue(lock, token, ticket)
  -- It has just failed, so another try can wait until some other server has news for it.
  unannounced = token
  advance(lock)
  unannounced = nil
  return 1
end

-- For a server that lacks a lock which the majority has. A reservation gives way, but a grant never
-- does: this may arrive late, when the lock is rightly someone else's.
local function repair(lock, token, ms, fence)
  if lock.fence == 0 and lock.token then
    remove_holder(lock, lock.token)
  end
  if lock.used == 0 then
    add_holder(lock, token, WRITE, 1, now + ms)
  end
  return renew(lock, token, ms, fence)
end
