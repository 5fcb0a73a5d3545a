-- Who holds a lock. A lone holder is in the lock's state, and a crowd is in the sorted set. Release
-- 0.1 leaves one of a crowd in the state.
--@include table.lua

-- From this weight on, a lock's sorted sets are skip lists: see PADDING.
local LARGE_CROWD = 8

-- By process, what it is to be told: the tokens for which a lock is reserved, and "!" before each
-- one whose lock has been taken away.
local messages = {}

local function tell(token, text)
  local list = messages[process_of(token)] or {}
  list[#list + 1] = text
  messages[process_of(token)] = list
end

-- Readers share with readers, and a semaphore's callers with each other, whatever sizes they give.
local function can_share(lock, permits)
  return (permits == READ and lock.permits == READ) or (permits > 0 and lock.permits > 0)
end

local function fits(lock, permits, weight)
  return lock.used == 0
    or (can_share(lock, permits) and (permits == READ or lock.used + weight <= permits))
end

-- When the holder's lease ends, or nil if it is not a holder.
local function expiry_of(lock, token)
  if lock.token == token then
    return lock.expires
  end
  return lock.crowded and tonumber(call('ZSCORE', lock.key .. '#holders', token))
end

local function set_expiry(lock, token, expires)
  if lock.token == token then
    lock.expires = expires
  else
    call('ZADD', lock.key .. '#holders', text_of(expires), token)
  end
  lock.changed = true
end

local function add_holder(lock, token, permits, weight, expires)
  if lock.used == 0 then
    lock.token = token
  elseif lock.token then
    if not lock.crowded then
      -- Holders from before the state was deleted must not come back.
      call('DEL', lock.key .. '#holders', lock.key .. '#fences')
      lock.crowded, lock.had_crowd = true, true
    end
    local first = lock.token
    lock.token = false
    set_expiry(lock, first, lock.expires)
    note_fence(lock, first, lock.fence)
  end
  set_expiry(lock, token, expires)
  if lock.crowded and lock.used < LARGE_CROWD and lock.used + weight >= LARGE_CROWD then
    call('ZADD', lock.key .. '#holders', '0', PADDING)
    call('ZREM', lock.key .. '#holders', PADDING)
    lock.grown = true
  end
  lock.permits, lock.used = permits, lock.used + weight
end

local function remove_holder(lock, token)
  if lock.token == token then
    lock.token = false
  elseif not lock.crowded or call('ZREM', lock.key .. '#holders', token) == 0 then
    return false
  else
    note_fence(lock, token, false)
  end
  local _, weight = share_of(token)
  lock.used, lock.changed = lock.used - weight, true
  return true
end

local function revoke_all(lock)
  local tokens = lock.crowded and call('ZRANGE', lock.key .. '#holders', '0', '-1') or {}
  tokens[#tokens + 1] = lock.token or nil
  for _, token in ipairs(tokens) do
    tell(token, '!' .. token)
  end
  lock.token, lock.crowded, lock.used, lock.changed = false, nil, 0, true
end

-- Moves a lock that was written before the clock's step back to the new time. One with an expiry of
-- its own is from release 0.1, whose holder may have renewed it since.
local function follow_step(lock, index)
  local score = tonumber(redis.pcall('ZSCORE', index, lock.key))
  if not score or score % 1 * 8 == step_number or redis.pcall('PTTL', lock.key) ~= -1 then
    return
  end
  local holders = lock.key .. '#holders'
  local crowd = lock.crowded and call('ZRANGE', holders, '0', '-1', 'WITHSCORES') or {}
  for at = 1, #crowd, 2 do
    call('ZADD', holders, text_of(crowd[at + 1] - step_ms), crowd[at])
  end
  for process, until_ms in pairs(lock.alive or {}) do
    lock.alive[process] = until_ms - step_ms
  end
  lock.expires, lock.changed = lock.expires - step_ms, true
end

local function remove_expired(lock)
  if lock.token and lock.expires <= now then
    remove_holder(lock, lock.token)
  end
  if not lock.crowded then
    return
  end
  local first = crowd_expiry(lock, '0')
  if not first then
    -- The set expired or was evicted, and took its holders' weights with it.
    lock.crowded, lock.changed = nil, true
    lock.used = lock.token and select(2, share_of(lock.token)) or 0
  elseif first <= now then
    for _, token in ipairs(call('ZRANGEBYSCORE', lock.key .. '#holders', '-inf', now)) do
      remove_holder(lock, token)
    end
  end
end

-- How long until the next lease ends.
local function next_expiry(lock)
  local crowd = lock.crowded and crowd_expiry(lock, '0') or math.huge
  local first = math.min(lock.token and lock.expires or math.huge, crowd)
  return first == math.huge and 0 or first - now
end
