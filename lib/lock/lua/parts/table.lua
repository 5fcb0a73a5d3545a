-- A lock as a table, between its stored form and the actions.
--@include state.lua

local function process_of(token)
  return string.sub(token, -PROCESS_ID_LENGTH)
end

local function decode(key, value)
  local _, crowded, fence, permits, used, expires, token, rest = nil, 0, 0, WRITE, 0, 0, '', 1
  if value then
    if byte(value) ~= FORMAT then
      error('the value at ' .. key .. ' is not a lock in format ' .. FORMAT, 0)
    end
    _, crowded, fence, permits, used, expires, token, rest = unpack_from(LAYOUT, value)
  end
  -- The rarer fields are added only when set: a table of nine is twice the size of one of eight.
  local lock = {
    key = key,
    token = token ~= '' and token,
    expires = expires,
    fence = fence,
    permits = permits,
    used = used,
    changed = false,
  }
  if crowded == 1 then
    lock.crowded = true
  end
  if value and rest <= #value then
    lock.alive = cmsgpack.unpack(string.sub(value, rest))
  end
  return lock
end

-- The expiry of the crowded holder at `rank`: 0 is the earliest, -1 the latest.
local function crowd_expiry(lock, rank)
  return tonumber(call('ZRANGE', lock.key .. '#holders', rank, rank, 'WITHSCORES')[2])
end

-- Writes a lock that is in use, to expire with its last holder or waiter. False if it is not.
local function save(lock)
  local ends = lock.token and lock.expires or 0
  if lock.crowded then
    local last = crowd_expiry(lock, '-1')
    lock.crowded = last ~= nil
    if last then
      call('PEXPIRE', lock.key .. '#holders', text_of(last - now))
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
      call('DEL', lock.key .. '#queue')
      alive = nil
    end
  end
  if ends <= now then
    return false
  end
  local crowded, token = lock.crowded and 1 or 0, lock.token or ''
  local value =
    pack(LAYOUT, FORMAT, crowded, lock.fence, lock.permits, lock.used, lock.expires, token)
  call('SET', lock.key, alive and value .. cmsgpack.pack(alive) or value, 'PX', text_of(ends - now))
  return true
end
