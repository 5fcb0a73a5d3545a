-- Waiters, in the order of their tickets. Making room does not grant the lock: it reserves it for
-- the head of the queue, as a holder whose lease ends when its process stops counting as alive.
-- The waiter's next acquire then starts the real lease and gets the fence. A waiter whose token asks
-- for it is sent a fence with the news, so that it can start at once and renew the reservation.
--@include holders.lua

local ALIVE_MS = 2000

-- The tokens that were reserved in this batch.
local reserved = {}
-- A waiter that is not to be told of its reservation.
local unannounced

-- A queue in which every process is dead goes at once, however long it is.
local function forget_dead(lock)
  for process, until_ms in pairs(lock.alive or {}) do
    if until_ms <= now then
      lock.alive[process], lock.changed = nil, true
    end
  end
  if lock.alive and not next(lock.alive) then
    call('DEL', lock.key .. '#queue')
    lock.alive, lock.changed = nil, true
  end
end

local function advance(lock)
  while lock.alive and not pause_left and (lock.used == 0 or lock.permits ~= WRITE) do
    local queue = lock.key .. '#queue'
    local first = call('ZRANGE', queue, '0', '1')
    local token = first[1]
    if token then
      local alive_until = lock.alive[process_of(token)] or 0
      local permits, weight = share_of(token)
      if alive_until > now and not fits(lock, permits, weight) then
        return
      end
      call('ZREM', queue, token)
      if alive_until > now and not expiry_of(lock, token) then
        add_holder(lock, token, permits, weight, alive_until)
        reserved[token] = true
        if string.sub(token, -PROCESS_ID_LENGTH - 2, -PROCESS_ID_LENGTH - 1) == 'd.' then
          tell(token, string.format('%s:%d:%d', token, give_fence(lock, token), ALIVE_MS))
        elseif token ~= unannounced then
          tell(token, token)
        end
      end
    end
    if not first[2] then
      lock.alive = nil
    end
    lock.changed = true
  end
end

-- Puts a waiter in the queue, or proves its process alive. Gives 1 if it was not in the queue.
local function enqueue(lock, token, ticket)
  local queue = lock.key .. '#queue'
  local added = call('ZADD', queue, string.format('%d', ticket), token)
  lock.alive, lock.had_queue = lock.alive or {}, true
  lock.alive[process_of(token)] = now + ALIVE_MS
  lock.changed = true
  return added
end

local function dequeue(lock, token)
  local queue = lock.key .. '#queue'
  if lock.alive and call('ZREM', queue, token) == 1 and redis.call('EXISTS', queue) == 0 then
    lock.alive, lock.changed = nil, true
  end
end
