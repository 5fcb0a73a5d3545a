-- One state machine for exclusive locks, read-write locks and semaphores.
--
-- KEYS[2]    the slot's high-water mark of fences
-- KEYS[3]    the generation of the slot's data
-- KEYS[4]    the latest time that the slot has seen
-- KEYS[5..n] the locks' states, in the order of their first operations
-- KEYS[n+1]  the index of their expiries. Then come the sorted sets of the locks that are likely to
--            need them, and on Cluster a key that never exists
-- ARGV[2]    n
-- ARGV[3]    the start of every process's wake-up channel
-- ARGV[4]    the operations, as strings that each end in a zero byte. A run of like ones is: action,
--            ms, extra, the index of their key, their number, and their tokens. The index is empty if
--            each has the next key, which no other operation of the batch names
-- Last ARGV  the stamp that parts/generation.lua describes
-- Reply      one entry an operation: what its action gives, or the text of an error
--
-- Redis evaluates the script afresh for each batch, and pays for every function that it defines. So
-- what few batches need is included in the branch that needs it.
--@include ../../redis/lua/batch.lua

local key_count = ARGV[2] + 0

-- Gives an error's text, and whether it says that Redis is full.
local function read_failure(failure)
  local message = type(failure) == 'table' and failure.err or failure
  return message, string.find(message, 'OOM command', 1, true)
end

local function run(time, values, time_micros, full)
  --@include parts/state.lua
  --@include parts/writes.lua
  local keys, input, stamp = KEYS, ARGV[4], ARGV[#ARGV]
  now, micros, refusal = time, time_micros, full and FULL
  stored_mark = tonumber(values[2]) or 0
  stored_mark = stored_mark >= 0 and stored_mark < 2 ^ 53 and stored_mark or 0
  mark = stored_mark
  --@include parts/clock.lua
  local generation, save_generation
  if stamp ~= values[3] then
    --@include parts/generation.lua
    generation, save_generation = read_generation(keys[3], values[3], stamp)
  end

  local reply, count, at, last_index, apply, finish = {}, 0, 1, 4, nil, nil
  while at <= #input do
    local action, ms, extra, shared, length, token
    action, ms, extra, shared, length, at = unpack_from('sssss', input, at)
    ms, shared = ms + 0, shared ~= '' and shared + 0
    for _ = 1, length + 0 do
      token, at = unpack_from('s', input, at)
      local index, result = shared or last_index + 1, nil
      last_index = index > last_index and index or last_index
      local key, value = keys[index], values[index]
      if action == 'read_generation' then
        -- The one operation that is about no lock. Later fences are greater than its `extra`.
        mark, result = math.max(mark, extra + 0), { generation or stamp + 0, pause_left or 0 }
      elseif not shared then
        --@include parts/shortcuts.lua
      end
      if not result then
        if not apply then
          apply, finish = (function()
            --@include parts/machine.lua
          end)()
        end
        result = apply(key, value, action, token, ms, extra)
      end
      count = count + 1
      reply[count] = result
    end
  end

  if mark ~= stored_mark and not pause_left then
    write(keys[2], string.format('%d', mark))
  end
  local publish = finish and finish()
  flush(keys[key_count + 1])
  if save_generation then
    save_generation()
  end
  if publish then
    publish()
  end
  return reply
end

return serve(key_count, function(time, values, micros)
  local ok, reply = pcall(run, time, values, micros, false)
  if ok then
    return reply
  end
  local message, full = read_failure(reply)
  if not full then
    -- Such as READONLY, whose first word tells the client what to do.
    return redis.error_reply(message)
  end
  -- A full Redis refuses a script only until its first write, so nothing has changed yet. A DEL is
  -- always let through, and after it releases and renewals are too.
  redis.call('DEL', KEYS[1])
  return run(time, values, micros, true)
end)
