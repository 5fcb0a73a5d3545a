-- One state machine for exclusive locks, read-write locks and semaphores.
--
-- KEYS[2]    the slot's high-water mark of fences
-- KEYS[3..n] the locks' states; on Cluster a key that never exists follows
-- ARGV[3]    n
-- ARGV[4]    the start of every process's wake-up channel
-- ARGV[5]    JSON [runs, tokens]. A run of like operations is six entries: action, ms, extra, the
--            index of its first key, the step to each next key, and its length. Numbers are slow
--            to parse, so only the tokens are given one by one.
-- Reply      one entry an operation: what its action gives, or the text of an error
--@include ../../redis/lua/batch.lua
--@include parts/shortcuts.lua

local key_count = tonumber(ARGV[3])

-- Redis evaluates the whole script for each batch, and many batches need only the shortcuts.
local function build_machine()
  --@include parts/actions.lua
  local function load(key, value)
    local lock = decode(key, value)
    remove_expired(lock)
    advance(lock)
    return lock
  end
  return { actions = ACTIONS, load = load, save = save, wake = wake_reserved }
end

local function message_of(failure)
  return type(failure) == 'table' and failure.err or failure
end

local function is_out_of_memory(failure)
  return string.find(message_of(failure), 'OOM command', 1, true)
end

local function run(values)
  local input, keys = cjson.decode(ARGV[5]), KEYS
  local runs, tokens, reply, count = input[1], input[2], {}, 0
  -- By index in KEYS: the locks that were loaded, and the values that shortcuts have left.
  local locks, left = {}, {}
  local stored_mark = tonumber(values[2]) or 0
  local machine
  mark = stored_mark

  local function apply(action, index, token, ms, extra)
    local lock = locks[index]
    if not lock then
      local value, shortcut = left[index], SHORTCUTS[action]
      if value == nil then
        value = values[index]
        if shortcut then
          local result, new_value = shortcut(keys[index], value, token, ms, extra)
          if result then
            left[index] = new_value
            return result
          end
        end
      end
      machine = machine or build_machine()
      lock = machine.load(keys[index], value)
      locks[index] = lock
    end
    return machine.actions[action](lock, token, ms, extra)
  end

  for at = 1, #runs, 6 do
    local action, ms, extra, index, step, length = unpack(runs, at, at + 5)
    for _ = 1, length do
      count = count + 1
      local ok, result = pcall(apply, action, index, tokens[count], ms, extra)
      if not ok and is_out_of_memory(result) then
        error(result, 0)
      end
      reply[count], index = ok and result or message_of(result), index + step
    end
  end

  local unused, unused_count = {}, 0
  for index = 3, key_count do
    local lock, gone = locks[index], left[index] == false
    if lock and lock.changed then
      gone = not machine.save(lock)
    end
    if gone then
      unused_count = unused_count + 1
      unused[unused_count] = keys[index]
    end
  end
  if unused[1] then
    call('DEL', unpack(unused))
  end
  if mark ~= stored_mark then
    call('SET', KEYS[2], string.format('%.0f', mark))
  end
  if machine then
    machine.wake(ARGV[4])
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
    return redis.error_reply(message_of(reply))
  end
  -- A full Redis refuses a script only until its first write, so nothing has changed yet. A DEL is
  -- always let through, and after it releases and renewals are too.
  call('DEL', KEYS[1])
  full = true
  return run(values)
end)
