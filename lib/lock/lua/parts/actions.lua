-- What can be done to a lock: each action takes (lock, token, ms, extra) and gives one reply.
-- Their names and their replies are mirrored in lock.operation.ts.
--@include queue.lua

local BUSY, OTHER_KIND, UNDECLARED = 0, -1, -3
local DO_NOT_QUEUE, NEW_TICKET = 0, 1

-- Starts a holder's lease, and gives its fence.
local function grant(lock, token, ms)
  set_expiry(lock, token, now + ms)
  return give_fence(lock, token)
end

-- The reply to an operation that has to wait for the end of the pause.
local function paused(ticket, rejoined)
  return { ticket, pause_left, rejoined or 0, 1 }
end

-- Asks for the operation again, with the lock's sorted sets in KEYS. A ticket keeps a newcomer's place.
local function undeclared(ticket)
  return { UNDECLARED, ticket == NEW_TICKET and next_number() or 0 }
end

-- Also takes up a reservation, and serves as a waiter's heartbeat. A waiter that was dropped as dead
-- comes back with its old ticket, and so to its old place.
local function acquire(lock, token, ms, ticket)
  local permits, weight = share_of(token)
  if lock.used > 0 then
    if expiry_of(lock, token) then
      return pause_left and paused(ticket > NEW_TICKET and ticket or 0) or grant(lock, token, ms)
    elseif (permits > 0) ~= (lock.permits > 0) then
      return OTHER_KIND
    end
  end
  if refusal and ticket <= NEW_TICKET then
    return refusal
  end
  local free = not lock.alive and fits(lock, permits, weight)
  if free and not pause_left then
    if lock.undeclared and lock.used > 0 then
      return undeclared(ticket)
    end
    add_holder(lock, token, permits, weight, now + ms)
    return give_fence(lock, token)
  elseif ticket == DO_NOT_QUEUE then
    return pause_left and (free or next_expiry(lock) <= 0) and paused(0) or BUSY
  elseif lock.undeclared then
    return undeclared(ticket)
  end
  local place = ticket == NEW_TICKET and next_number() or ticket
  local added = enqueue(lock, token, place)
  advance(lock)
  if reserved[token] then
    return grant(lock, token, ms)
  end
  return pause_left and paused(place, added)
    or { place, next_expiry(lock), added, 0, math.max(mark, micros) }
end

-- A holder whose grant was lost comes back. Those that it cannot share with had let go before that
-- grant, if their fence is smaller. A semaphore may then be over its size, but only in the books.
local function put_back(lock, token, ms, fence, permits, weight)
  if lock.used > 0 and not can_share(lock, permits) then
    if lock.fence > fence then
      return false
    end
    revoke_all(lock)
  end
  add_holder(lock, token, permits, weight, now + ms)
  if lock.token ~= token then
    note_fence(lock, token, fence)
  end
  return true
end

-- Never shortens a lease, and makes sure that later fences are greater than the holder's. A fence up
-- to the stored mark is from before the lost writes, or another has been given since: if its holder
-- is missing, someone else may have had the lock.
local function renew(lock, token, ms, fence, as_reader)
  local expires = expiry_of(lock, token)
  local permits, weight = share_of(token)
  if expires then
    set_expiry(lock, token, math.max(expires, now + ms))
  elseif not (pause_left and on_other_server) or fence <= stored_mark then
    return 0
  elseif not put_back(lock, token, ms, fence, as_reader and READ or permits, weight) then
    return 0
  end
  mark, lock.fence = math.max(mark, fence), renewed_fence(lock.fence, fence, lock.permits)
  return 1
end

-- Keeps others out for `ms` more. Also takes a waiter out of the queue, where a holder can be too if
-- it was put back or repaired on a server that had queued it.
local function release(lock, token, ms)
  dequeue(lock, token)
  if ms > 0 and expiry_of(lock, token) then
    set_expiry(lock, token, now + ms)
    return 1
  end
  local held = remove_holder(lock, token)
  advance(lock)
  -- A holder whose lock this server may have lost is to put it back first, which tells if it may.
  return held and 1 or (pause_left and on_other_server and paused(0)) or 0
end

-- Also renews a lock that has been downgraded.
local function downgrade(lock, token, ms, fence)
  if renew(lock, token, ms, fence, true) == 0 then
    return 0
  end
  lock.permits, lock.changed = READ, true
  advance(lock)
  return 1
end

local function adopt(lock, token, ms, old_token)
  if pause_left then
    return paused(0)
  elseif not remove_holder(lock, old_token) then
    return 0
  end
  add_holder(lock, token, lock.permits, select(2, share_of(token)), now + ms)
  return give_fence(lock, token)
end

local function force_release(lock)
  local held = lock.used > 0
  revoke_all(lock)
  advance(lock)
  return held and 1 or 0
end

-- A fence is the time of its grant in microseconds, unless the clock has gone back since.
local function owners_of(lock, count)
  local holders = lock.key .. '#holders'
  local owners = lock.crowded and call('ZRANGE', holders, '0', text_of(count - 1)) or {}
  owners[#owners + 1] = lock.token or nil
  for at, token in ipairs(owners) do
    local fence = token == lock.token and lock.fence or fence_of(lock, token)
    owners[at] = { token, fence, fence > 0 and math.min(math.floor(fence / 1000), now) or now }
  end
  return owners
end

local function inspect(lock, _, max_owners)
  local crowd = lock.crowded and call('ZCARD', lock.key .. '#holders') or 0
  local ends =
    math.max(lock.token and lock.expires or now, lock.crowded and crowd_expiry(lock, '-1') or now)
  local waiting = lock.alive and call('ZCARD', lock.key .. '#queue') or 0
  return {
    (lock.token and 1 or 0) + crowd,
    math.max(ends - now, 0),
    waiting,
    lock.permits,
    lock.used,
    lock.fence,
    owners_of(lock, max_owners),
  }
end

--@include quorum.lua

local ACTIONS = {
  acquire = acquire,
  renew = renew,
  release = release,
  downgrade = downgrade,
  adopt = adopt,
  force_release = force_release,
  inspect = inspect,
  repair = repair,
  contend = contend,
  step_back = step_back,
}
