-- A lock as a table, between its stored form and the actions.
--@include fences.lua

local function process_of(token)
  return string.sub(token, -PROCESS_ID_LENGTH)
end

local function is_sound(number)
  return type(number) == 'number' and number > -2 ^ 53 and number < 2 ^ 53
end

local function unpack_state(value)
  local format, crowded, fence, permits, used, expires, token, rest = unpack_from(LAYOUT, value)
  local alive = rest <= #value and cmsgpack.unpack(string.sub(value, rest))
  assert(format == FORMAT and is_sound(fence + permits + used + expires))
  assert(token == '' or share_of(token))
  for _, until_ms in pairs(alive or {}) do
    assert(is_sound(until_ms))
  end
  return crowded, fence, permits, used, expires, token, alive
end

-- Refuses a corrupt value here, where it fails only the operations on its own key.
local function decode(key, value)
  local sound, crowded, fence, permits, used, expires, token, alive =
    true, 0, 0, WRITE, 0, 0, '', nil
  if value then
    sound, crowded, fence, permits, used, expires, token, alive = pcall(unpack_state, value)
  end
  if not sound then
    error('the value at ' .. key .. ' is not a lock in format ' .. FORMAT, 0)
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
    lock.crowded, lock.had_crowd = true, true
  end
  if alive then
    lock.alive, lock.had_queue = alive, true
  end
  return lock
end

-- The expiry of the crowded holder at `rank`: 0 is the earliest, -1 the latest.
local function crowd_expiry(lock, rank)
  return tonumber(call('ZRANGE', lock.key .. '#holders', rank, rank, 'WITHSCORES')[2])
end

-- Lists one of a lock's sorted sets with the keys that stay until `ends`, or with those that go.
local function save_set(key, ends)
  if not ends then
    return drop(key)
  end
  -- Release 0.1 gives the set an expiry, which must not end it early. Its ACL rule lacks PERSIST.
  if type(redis.pcall('PERSIST', key)) == 'table' then
    call('PEXPIRE', key, text_of(ends - now))
  end
  write(key, nil, ends)
end

-- A lock lasts as long as its last holder or waiter.
local function save(lock)
  local crowd_ends = lock.crowded and crowd_expiry(lock, '-1')
  local queue_ends
  for _, until_ms in pairs(lock.alive or {}) do
    queue_ends = math.max(queue_ends or 0, until_ms)
  end
  if lock.had_crowd then
    save_set(lock.key .. '#holders', crowd_ends)
    save_fences(lock, crowd_ends)
  end
  if lock.had_queue then
    save_set(lock.key .. '#queue', queue_ends)
  end
  local ends = math.max(lock.token and lock.expires or 0, crowd_ends or 0, queue_ends or 0)
  if pause_left and lock.used > 0 then
    ends = math.max(ends, now + pause_left)
  elseif ends <= now then
    return drop(lock.key)
  end
  local crowded, token = crowd_ends and 1 or 0, lock.token or ''
  local value =
    pack(LAYOUT, FORMAT, crowded, lock.fence, lock.permits, lock.used, lock.expires, token)
  write(lock.key, queue_ends and value .. cmsgpack.pack(lock.alive) or value, ends)
end
