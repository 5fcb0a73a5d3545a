-- One state machine for exclusive locks, read-write locks and semaphores.
--
-- KEYS[2]    the slot's high-water mark of fences
-- KEYS[3..n] the locks' states; on Cluster a key that never exists follows
-- ARGV[3]    n
-- ARGV[4]    the start of every process's wake-up channel
-- ARGV[5]    a JSON list with five entries an operation: action, index in KEYS, token, ms, extra
-- Reply      one entry an operation: what its action gives, or the text of an error
--@include ../../redis/lua/batch.lua
--@include parts/actions.lua

local key_count = tonumber(ARGV[3])

local function is_out_of_memory(failure)
  return string.find(type(failure) == 'table' and failure.err or failure, 'OOM command', 1, true)
end

local function run(values)
  local operations, locks, reply = cjson.decode(ARGV[5]), {}, {}
  local stored_mark = tonumber(values[2]) or 0
  mark, reserved = stored_mark, {}

  local function apply(at)
    local index = operations[at + 1]
    local lock = locks[index]
    if not lock then
      lock = decode(KEYS[index], values[index])
      if values[index] then
        remove_expired(lock)
        if lock.alive then
          advance(lock)
        end
      end
      locks[index] = lock
    end
    return ACTIONS[operations[at]](lock, operations[at + 2], operations[at + 3], operations[at + 4])
  end

  for i = 1, #operations / 5 do
    local ok, result = pcall(apply, i * 5 - 4)
    if not ok then
      if is_out_of_memory(result) then
        error(result, 0)
      end
      result = type(result) == 'table' and result.err or result
    end
    reply[i] = result
  end

  local unused = {}
  for index, lock in pairs(locks) do
    if lock.changed and not save(lock) and values[index] then
      unused[#unused + 1] = lock.key
    end
  end
  if unused[1] then
    redis.call('DEL', unpack(unused))
  end
  if mark ~= stored_mark then
    redis.call('SET', KEYS[2], string.format('%.0f', mark))
  end
  if next(reserved) then
    wake_reserved(ARGV[4])
  end
  return reply
end

return serve(key_count, function(time, values, time_micros)
  now, micros = time, time_micros
  local ok, reply = pcall(run, values)
  if ok then
    return reply
  elseif not is_out_of_memory(reply) then
    -- Such as READONLY, whose first word tells the client what to do.
    return redis.error_reply(type(reply) == 'table' and reply.err or reply)
  end
  -- A full Redis refuses a script only until its first write, so nothing has changed yet. A DEL is
  -- always let through, and after it releases and renewals are too.
  redis.call('DEL', KEYS[1])
  full = true
  return run(values)
end)
