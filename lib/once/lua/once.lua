-- The records of work that runs once.
--
-- KEYS[2]    the generation of the slot's data
-- KEYS[3..n] each operation's record
-- KEYS[n+1]  the index of the runs that have not finished. Then come the keys under which outcomes
--            are handed over, and on Cluster a key that never exists
-- ARGV[2]    n
-- ARGV[3]    the start of every process's wake-up channel
-- ARGV[4]    JSON, three strings an operation: token, fingerprint and extra. Before them comes an
--            object with its action and terms, if those differ from the last operation's
-- Last ARGV  a letter if no record may be added (see records.ts), and then the stamp that the locks'
--            generation.lua describes
-- Reply      one entry an operation: what its action gives, or FAILED and the text of an error
--@include ../../redis/lua/batch.lua
--@include ../../lock/lua/parts/generation.lua
--@include parts/shortcuts.lua

local key_count = tonumber(ARGV[2])
local FAILED, REFUSED = 0, -1

-- By key: the batch's new value or false, when it ends, and whether it is running.
local changed, written, ending, is_running = {}, {}, {}, {}

-- A running record needs no expiry of its own, since the sweeper reads its index. That is no help
-- where the key may also be in the index of `keep`, under the time of an earlier record.
local function save()
  local strings, running, ended, count, ended_count = {}, {}, {}, 0, 0
  for at = 1, #changed do
    local key = changed[at]
    local value = written[key]
    if is_running[key] then
      count = count + 2
      running[count - 1], running[count] = text_of(ending[key]), key
      strings[count - 1], strings[count] = key, value
    else
      ended_count = ended_count + 1
      ended[ended_count] = key
    end
    if not value then
      call('DEL', key)
    elseif records_index then
      keep(key, value, now, ending[key] - now)
    elseif not is_running[key] then
      call('SET', key, value, 'PX', text_of(ending[key] - now))
    end
  end
  if count > 0 and not records_index then
    call('MSET', unpack(strings))
  end
  expire_at(KEYS[key_count + 1], running)
  forget_expiries(KEYS[key_count + 1], ended)
end

local function apply(key, value, terms, ...)
  local record = value and decode_record(key, value)
  local result, new = ACTIONS[terms.action](key, record, terms, ...)
  if not new then
    return result, new
  end
  return result, encode_record(new), new.ends, new.token
end

local function run(values)
  local input, keys, at, reply, count = cjson.decode(ARGV[4]), KEYS, 1, {}, 0
  local letter, stamp = string.match(ARGV[#ARGV], '^(%a?)(.*)')
  local terms, shortcut, save_generation
  generation, mark = tonumber(stamp), 0
  if stamp ~= values[2] then
    generation, save_generation = read_generation(keys[2], values[2], stamp)
  end
  refusal = letter ~= '' and { REFUSED, letter } or refusal

  for index = 3, key_count do
    if type(input[at]) == 'table' then
      terms, at = input[at], at + 1
      shortcut = SHORTCUTS[terms.action]
    end
    local key, token, fingerprint, extra = keys[index], input[at], input[at + 1], input[at + 2]
    local value, ok, result, new, ends, running = written[key], true, nil, nil, nil, nil
    local is_first = value == nil
    if is_first then
      value = values[index]
    end
    if shortcut then
      ok, result, new, ends, running = pcall(shortcut, value, terms, token, fingerprint, extra)
    end
    if not (ok and result) then
      ok, result, new, ends, running = pcall(apply, key, value, terms, token, fingerprint, extra)
    end
    if not ok then
      result = { FAILED, type(result) == 'table' and result.err or result }
    elseif new ~= nil then
      if is_first then
        count = count + 1
        changed[count] = key
      end
      written[key], ending[key], is_running[key] = new, ends, running
    end
    reply[index - 2], at = result, at + 3
  end

  save()
  if save_generation then
    save_generation()
  end
  -- A waiter that misses its message finds out when the lease or its own wait ends.
  for process, tokens in pairs(messages) do
    redis.pcall('PUBLISH', ARGV[3] .. process, table.concat(tokens, ' '))
  end
  return reply
end

return serve(key_count, function(time, values, time_micros)
  now, micros = time, time_micros
  -- A full Redis refuses a script only until its first write, and always lets a DEL through. So it
  -- starts no run, but still renews and finishes those that are under way.
  local probe = redis.pcall('SET', KEYS[1], '', 'XX', 'KEEPTTL')
  if probe and probe.err and string.find(probe.err, 'OOM', 1, true) then
    call('DEL', KEYS[1])
    refusal = FULL
  end
  return run(values)
end)
