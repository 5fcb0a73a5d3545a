-- The records of work that runs once.
--
-- KEYS[2]    the generation of the slot's data
-- KEYS[3..n] each operation's record
-- KEYS[n+1]  the index of the runs that have not finished. Then come the keys under which outcomes
--            are handed over, and on Cluster a key that never exists
-- ARGV[2]    packed: n, and whether a key comes twice. Then for each group of like operations: its
--            size, whether they have an extra, and their terms
-- ARGV[3]    the start of every process's wake-up channel
-- ARGV[4]    each operation's token and fingerprint, with a zero byte after both
-- ARGV[5..]  the extras
-- Last ARGV  a letter if no record may be added (see records.ts), and then the stamp that the locks'
--            generation.lua describes
-- Reply      one entry an operation: what its action gives, or FAILED and the text of an error. One
--            that has simply begun or finished gives the generation, and if all have, that is all
--@include ../../redis/lua/batch.lua
--@include ../../lock/lua/parts/state.lua
--@include parts/layout.lua

local BATCH, GROUP = '<I4B', '<I4BBBdddd'
local BEGIN, FINISH = 1, 3
local FAILED, REFUSED, PAUSED = 0, -1, 3
local LARGE_RECORD = 1024

local key_count, repeats, first_group = unpack_from(BATCH, ARGV[2])
local generation

-- Stores running records, and indexes them. They need no expiry of their own, since the sweeper reads
-- that index. `strings` has keys and values in turn, and `entries` times and keys.
local function save_running(strings, entries)
  call('MSET', unpack(strings))
  expire_at(KEYS[key_count + 1], entries)
  -- The key may be in this index too, under the time of an earlier record.
  if records_index then
    expire_at(records_index, entries)
  end
end

-- Runs the operations that have met another call, or that are rare. Most batches have none, and so
-- are spared these definitions.
local function apply_all(operations, values, reply)
  --@include parts/actions.lua

  local function apply(index, terms, ...)
    local key, value = KEYS[index], values[index]
    if repeats == 1 then
      value = call('MGET', key)[1]
    end
    local result, new = ACTIONS[terms.action](key, value and decode_record(key, value), terms, ...)
    return result, new, new and encode_record(new)
  end

  for _, operation in ipairs(operations) do
    local key, ok, result, new, value = KEYS[operation[1]], pcall(apply, unpack(operation))
    if not ok then
      result = { FAILED, type(result) == 'table' and result.err or result }
    elseif new and new.token then
      save_running({ key, value }, { text_of(new.ends), key })
    elseif new ~= nil then
      if new then
        keep(key, value, now, new.ends - now)
      else
        call('DEL', key)
      end
      forget_expiries(KEYS[key_count + 1], { key })
    end
    reply[operation[1] - 2] = result
  end
  -- A waiter that misses its message finds out when the lease or its own wait ends.
  for process, tokens in pairs(messages) do
    redis.pcall('PUBLISH', ARGV[3] .. process, table.concat(tokens, ' '))
  end
end

-- Most operations begin a new key, replay a finished one, or finish a run for which nobody waits. Those
-- are done here, on the packed strings, just as their actions would do them.
local function run(values)
  local keys, args, call, byte, sub, unpack_from = KEYS, ARGV, call, byte, string.sub, unpack_from
  local groups, names, now, generation = args[2], args[4], now, generation
  local index, next_group, next_name, next_extra = 2, first_group, 1, 5
  local reply, strings, entries, begun, finished, others = {}, {}, {}, 0, {}, nil
  local large

  while index < key_count do
    local size, has_extra, action, rerun, ms, keep_ms, attempt, known
    size, has_extra, action, rerun, ms, keep_ms, attempt, known, next_group =
      unpack_from(GROUP, groups, next_group)
    local begins = action == BEGIN and has_extra == 0 and repeats == 0
    local finishes = action == FINISH and keep_ms > 0 and repeats == 0
    local head, run_fields, ends, terms

    for at = index + 1, index + size do
      local key, value, extra, token, fingerprint, result = keys[at], values[at], '', nil, nil, nil
      token, fingerprint, next_name = unpack_from('ss', names, next_name)
      if has_extra == 1 then
        extra, next_extra = args[next_extra], next_extra + 1
      end

      if begins and value then
        if byte(value, HEAD_SIZE + #fingerprint + 1) == 0 then
          local format, state, stored_ends, stored, outcome = unpack_from(HEAD, value)
          local replays = format == RECORD_FORMAT and state == FINISHED and stored_ends > now
          result = replays and stored == fingerprint and sub(value, outcome)
        end
        if result and #value > LARGE_RECORD then
          large = large or {}
          large[#large + 1] = at - 2
        end
      elseif begins and not refusal and not pause_left then
        if not head then
          head = pack(FIXED_HEAD, RECORD_FORMAT, RUNNING, now + ms + keep_ms)
          run_fields, ends = pack(FIXED_RUN, now + ms, now, 1), text_of(now + ms + keep_ms)
        end
        begun = begun + 2
        strings[begun - 1], entries[begun - 1] = key, ends
        strings[begun], entries[begun] = head .. fingerprint .. run_fields .. token .. '\0', key
        result = generation
      elseif
        finishes
        and value
        and sub(value, TOKEN_OFFSET + #fingerprint, -2) == token
        and byte(value, 2) == RUNNING
      then
        if not head then
          head, ends = pack(FIXED_HEAD, RECORD_FORMAT, FINISHED, now + keep_ms), text_of(keep_ms)
        end
        value = head .. fingerprint .. '\0' .. extra
        if records_index then
          keep(key, value, now, keep_ms)
        else
          call('SET', key, value, 'PX', ends)
        end
        finished[#finished + 1], result = key, generation
      end

      if not result then
        terms = terms
          or {
            action = action,
            ms = ms,
            keep = keep_ms,
            rerun = rerun == 1,
            attempt = attempt,
            generation = known,
          }
        others = others or {}
        others[#others + 1] = { at, terms, token, fingerprint, extra }
      end
      if result ~= generation then
        reply[at - 2] = result or 0
      end
    end
    index = index + size
  end

  if begun > 0 then
    save_running(strings, entries)
  end
  forget_expiries(keys[key_count + 1], finished)
  if not next(reply) then
    return { generation }
  end
  for at = 1, key_count - 2 do
    reply[at] = reply[at] or generation
  end
  if others then
    apply_all(others, values, reply)
  end
  -- A large outcome is not stored again in the receipt. If the reply is lost, its caller asks anew.
  local for_copies = large and { unpack(reply) }
  for at = 1, large and #large or 0 do
    for_copies[large[at]] = { PAUSED, 0 }
  end
  return reply, for_copies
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
  local letter, stamp = string.match(ARGV[#ARGV], '^(%a?)(.*)')
  local save_generation
  generation, mark = tonumber(stamp), 0
  if stamp ~= values[2] then
    --@include ../../lock/lua/parts/generation.lua
    generation, save_generation = read_generation(KEYS[2], values[2], stamp)
  end
  refusal = letter ~= '' and { REFUSED, letter } or refusal
  local reply, for_copies = run(values)
  if save_generation then
    save_generation()
  end
  return reply, false, for_copies
end)
