-- A lock's state is one MessagePack string, so that a whole batch is read with one MGET:
--   format, token, expires, fence, permits, used, crowded, alive
-- token, expires  one holder, which is all that most locks have (false when there is none)
-- fence           that of the latest grant
-- permits         WRITE, READ, or the size of a semaphore
-- used            the weight of all holders
-- crowded         whether more holders are in the sorted set <key>#holders, scored by expiry
-- alive           while the sorted set <key>#queue has waiters: until when each of their processes
--                 counts as alive (false when nobody waits)
--
-- A token is "w<n>.<process>" for a writer, or "s<permits>,<weight>,<n>.<process>".

local FORMAT, WRITE, READ = 1, 0, -1
local PROCESS_ID_LENGTH = 12

local now

local function share_of(token)
  if string.byte(token) == 119 then
    return WRITE, 1
  end
  local permits, weight = string.match(token, '^s(%-?%d+),(%d+),')
  return tonumber(permits), tonumber(weight)
end

local function process_of(token)
  return string.sub(token, -PROCESS_ID_LENGTH)
end

local function decode(key, value)
  if not value then
    return {
      key = key,
      token = false,
      expires = 0,
      fence = 0,
      permits = WRITE,
      used = 0,
      changed = false,
    }
  end
  local format, token, expires, fence, permits, used, crowded, alive = cmsgpack.unpack(value)
  if format ~= FORMAT or alive == nil then
    error('the value at ' .. key .. ' is not a lock in format ' .. FORMAT, 0)
  end
  return {
    key = key,
    token = token,
    expires = expires,
    fence = fence,
    permits = permits,
    used = used,
    changed = false,
    crowded = crowded or nil,
    alive = alive or nil,
  }
end

local texts = {}

-- Redis formats a number argument slowly, and most locks of a batch have the same lease.
local function text_of(number)
  local text = texts[number]
  if not text then
    text = string.format('%.0f', number)
    texts[number] = text
  end
  return text
end

-- The expiry of the crowded holder at `rank`: 0 is the earliest, -1 the latest.
local function crowd_expiry(lock, rank)
  return tonumber(redis.call('ZRANGE', lock.key .. '#holders', rank, rank, 'WITHSCORES')[2])
end

-- Writes a lock that is in use, to expire with its last holder or waiter. False if it is not.
local function save(lock)
  local ends = lock.token and lock.expires or 0
  if lock.crowded then
    local last = crowd_expiry(lock, '-1')
    lock.crowded = last ~= nil
    if last then
      redis.call('PEXPIRE', lock.key .. '#holders', text_of(last - now))
      ends = math.max(ends, last)
    end
  end
  local alive = lock.alive
  if alive then
    for process, until_ms in pairs(alive) do
      if until_ms <= now then
        alive[process] = nil
      end
      ends = math.max(ends, until_ms)
    end
    if not next(alive) then
      redis.call('DEL', lock.key .. '#queue')
      alive = nil
    end
  end
  if ends <= now then
    return false
  end
  local value = cmsgpack.pack(
    FORMAT,
    lock.token,
    lock.expires,
    lock.fence,
    lock.permits,
    lock.used,
    lock.crowded or false,
    alive or false
  )
  redis.call('SET', lock.key, value, 'PX', text_of(ends - now))
  return true
end
