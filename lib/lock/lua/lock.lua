-- One state machine for exclusive locks, read-write locks and semaphores.
--
-- KEYS[2]    the slot's high-water mark of fences
-- KEYS[3]    the generation of the slot's data
-- KEYS[4]    the latest time that the slot has seen
-- KEYS[5..n] the locks' states
-- KEYS[n+1]  the index of their expiries. Then come the sorted sets of the locks that are likely to
--            need them, and on Cluster a key that never exists
-- ARGV[2]    n
-- ARGV[3]    the start of every process's wake-up channel
-- ARGV[4]    JSON [runs, tokens]. A run of like operations is six entries: action, ms, extra, the
--            index of its first key, the step to each next key, and its length. Numbers are slow
--            to parse, so only the tokens are given one by one.
-- Last ARGV  the stamp that parts/generation.lua describes
-- Reply      one entry an operation: what its action gives, or the text of an error
--@include ../../redis/lua/batch.lua
--@include parts/shortcuts.lua
--@include parts/generation.lua
--@include parts/clock.lua
--@include parts/writes.lua

local key_count = tonumber(ARGV[2])
-- The one operation that is about no lock. It gives the generation, and makes later fences greater
-- than its `extra`.
local READ_GENERATION = 0

-- Redis evaluates the whole script for each batch, and many batches need only the shortcuts.
local function build_machine()
  --@include parts/actions.lua
  local declared, locks = {}, {}
  for index = key_count + 2, #KEYS do
    declared[KEYS[index]] = true
  end

  local function apply(index, value, unsaved, action, token, ms, extra)
    local lock = locks[index]
    if not lock then
      lock = decode(KEYS[index], value)
      if not declared[lock.key .. '#queue'] then
        if lock.crowded or lock.alive then
          return undeclared(ACTIONS[action] == acquire and extra)
        end
        lock.undeclared = true
      end
      lock.changed = unsaved
      if step_number and value and not unsaved then
        follow_step(lock, KEYS[key_count + 1])
      end
      -- The clock may have jumped ahead, so living holders get the pause in which to renew.
      if not pause_left then
        remove_expired(lock)
      end
      forget_dead(lock)
      advance(lock)
      locks[index] = lock
    end
    return ACTIONS[action](lock, token, ms, extra)
  end

  return { apply = apply, locks = locks, save = save, messages = messages }
end

local function message_of(failure)
  return type(failure) == 'table' and failure.err or failure
end

local function is_out_of_memory(failure)
  return string.find(message_of(failure), 'OOM command', 1, true)
end

local function run(values)
  local input, keys = cjson.decode(ARGV[4]), KEYS
  local runs, tokens, reply, count = input[1], input[2], {}, 0
  -- By index in KEYS: the values that shortcuts have left, and when they end.
  local left, ends = {}, {}
  local stamp, machine, generation, save_generation = ARGV[#ARGV], nil, nil, nil
  stored_mark = tonumber(values[2]) or 0
  stored_mark = stored_mark >= 0 and stored_mark < 2 ^ 53 and stored_mark or 0
  mark, step_number = stored_mark, nil
  local clock = read_clock(values[4])
  if stamp ~= values[3] then
    generation, save_generation = read_generation(keys[3], values[3], stamp)
  end

  local function apply(action, index, token, ms, extra)
    local value, shortcut = left[index], SHORTCUTS[action]
    local unsaved = value ~= nil
    if not unsaved then
      value = values[index]
    end
    if shortcut and not (machine and machine.locks[index]) then
      local result, new_value, new_end = shortcut(value, token, ms, extra)
      if result then
        left[index], ends[index] = new_value, new_end
        return result
      end
    elseif action == READ_GENERATION then
      mark = math.max(mark, extra)
      return generation or tonumber(stamp)
    end
    machine = machine or build_machine()
    return machine.apply(index, value, unsaved, action, token, ms, extra)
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

  local writes = start_writes()
  for index = 5, key_count do
    local lock, value = machine and machine.locks[index], left[index]
    if lock then
      if lock.changed then
        machine.save(lock, writes)
      end
    elseif value then
      writes.keep(keys[index], ends[index], value)
    elseif value == false then
      writes.drop(keys[index])
    end
  end
  if clock then
    writes.keep(keys[4], nil, clock)
  end
  writes.flush(keys[key_count + 1])
  if mark ~= stored_mark and not pause_left then
    call('SET', keys[2], string.format('%.0f', mark))
  end
  if save_generation then
    save_generation()
  end
  if machine then
    -- A waiter that misses its message finds out at its next heartbeat.
    for process, tokens in pairs(machine.messages) do
      redis.pcall('PUBLISH', ARGV[3] .. process, table.concat(tokens, ' '))
    end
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
  refusal = FULL
  return run(values)
end)
