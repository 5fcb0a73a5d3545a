-- Waiters, in the order of their tickets. Making room does not grant the lock: it reserves it for
-- the head of the queue, as a holder whose lease ends when its process stops counting as alive.
-- The waiter's next acquire then starts the real lease and gets the fence.
--
-- A waiter whose token asks for it is woken one turn early, when it becomes the head. What it sends
-- then is a claim in advance, on which it is granted the lock directly: it gets its whole lease, and a
-- message with the fence.
--@include holders.lua

local ALIVE_MS = 2000
-- How long a claim in advance stands. A process that dies after one blocks the lock as a holder does.
local CLAIM_MS = 100
local DIRECT_TOKEN = '%dd(%d+)%.(.*)$'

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

-- By process, whether an empty message reached it. One that has been killed has no connection.
local listening = {}

-- The lease to grant this waiter directly, or nothing if it is to claim the lock.
local function direct_lease(lock, token)
  local ms, process = string.match(token, DIRECT_TOKEN)
  if not ms or (lock.alive[token] or 0) <= now then
    return nil
  end
  lock.alive[token] = nil
  if listening[process] == nil then
    local receivers = redis.pcall('PUBLISH', ARGV[3] .. process, '')
    listening[process] = type(receivers) == 'number' and receivers > 0
  end
  return listening[process] and ms + 0
end

local function advance(lock)
  local new_head
  while lock.alive and not pause_left and (lock.used == 0 or lock.permits ~= WRITE) do
    local queue = lock.key .. '#queue'
    local first = call('ZRANGE', queue, '0', '1')
    local token = first[1]
    if token then
      local alive_until = lock.alive[process_of(token)] or 0
      local permits, weight = share_of(token)
      if alive_until > now and not fits(lock, permits, weight) then
        break
      end
      call('ZREM', queue, token)
      new_head = first[2]
      if alive_until > now and not expiry_of(lock, token) then
        local lease = direct_lease(lock, token)
        add_holder(lock, token, permits, weight, lease and now + lease or alive_until)
        reserved[token] = true
        if lease then
          tell(token, string.format('%s:%d', token, give_fence(lock, token)))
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
  if new_head and string.find(new_head, DIRECT_TOKEN) then
    tell(new_head, new_head)
  end
end

-- Puts a waiter in the queue, or proves its process alive. Gives 1 if it was not in the queue.
local function enqueue(lock, token, ticket)
  local queue = lock.key .. '#queue'
  local added = call('ZADD', queue, string.format('%d', ticket), token)
  lock.alive, lock.had_queue = lock.alive or {}, true
  lock.alive[process_of(token)] = now + ALIVE_MS
  if string.find(token, DIRECT_TOKEN) and call('ZRANGE', queue, '0', '0')[1] == token then
    lock.alive[token] = now + CLAIM_MS
  end
  lock.changed = true
  return added
end

local function dequeue(lock, token)
  local queue = lock.key .. '#queue'
  if lock.alive and call('ZREM', queue, token) == 1 and redis.call('EXISTS', queue) == 0 then
    lock.alive, lock.changed = nil, true
  end
end
