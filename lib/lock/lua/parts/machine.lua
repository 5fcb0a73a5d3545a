-- The whole state machine, for what shortcuts.lua leaves. It is the body of a function that gives two:
-- one applies an operation, and one saves the locks and gives what sends the batch's messages.
--@include actions.lua

local declared, locks, loaded = {}, {}, {}
for at = key_count + 2, #KEYS do
  declared[KEYS[at]] = true
end

local function act(key, value, action, token, ms, extra)
  local lock = locks[key]
  if not lock then
    lock = decode(key, value)
    if not declared[key .. '#queue'] then
      if lock.crowded or lock.alive then
        return undeclared((action == 'acquire' or action == 'contend') and extra)
      end
      lock.undeclared = true
    end
    if step_number and value then
      follow_step(lock, KEYS[key_count + 1])
    end
    -- The clock may have jumped ahead, so living holders get the pause in which to renew.
    if not pause_left then
      remove_expired(lock)
    end
    forget_dead(lock)
    advance(lock)
    locks[key], loaded[#loaded + 1] = lock, lock
  end
  return ACTIONS[action](lock, token, ms, extra)
end

local function try(key, value, action, token, ms, extra)
  local ok, result =
    pcall(act, key, value, action, token, ms, action == 'adopt' and extra or extra + 0)
  if ok then
    return result
  end
  local message, is_full = read_failure(result)
  return is_full and error(result, 0) or message
end

-- A waiter that misses its message finds out at its next heartbeat.
local function send_messages()
  for process, words in pairs(messages) do
    redis.pcall('PUBLISH', ARGV[3] .. process, table.concat(words, ' '))
  end
end

return try,
  function()
    for _, lock in ipairs(loaded) do
      if lock.changed then
        save(lock)
      end
    end
    return send_messages
  end
