-- The frame around every batch: it runs at most once, and never after its caller has given up.
--
-- KEYS[1]  the receipt, which holds the id and the reply of the last batch that used it
-- ARGV[1]  the batch's id
-- ARGV[2]  the time, in Redis's milliseconds, after which the batch must not run
--
-- serve(prefetch, run) calls run(now, values, micros), where values[i] is the string at KEYS[i] for
-- 1 < i <= prefetch, and `now` and `micros` are Redis's time. `run` returns a list without holes.
-- Reply: that list and then the time; or the time alone, if it was too late.

local function serve(prefetch, run)
  local call, keys = redis.call, KEYS
  local time = call('TIME')
  local micros = time[1] * 1000000 + time[2]
  local now = (micros - micros % 1000) / 1000
  local id, left = ARGV[1], ARGV[2] - now

  local values
  if prefetch == 1 then
    -- A user's script may have left a large reply, and Lua hashes every byte of what it is given.
    values = { call('GETRANGE', keys[1], '0', '31') }
  else
    values = call('MGET', unpack(keys, 1, prefetch < 1000 and prefetch or 1000))
    for from = 1001, prefetch, 1000 do
      local more = call('MGET', unpack(keys, from, math.min(prefetch, from + 999)))
      for i = 1, #more do
        values[from + i - 1] = more[i]
      end
    end
  end

  -- The receipt outlives the deadline, so a copy that finds none was never run or is too late.
  local keep = string.format('%d', left > 0 and left + 1000 or 1000)
  local reply
  -- MessagePack puts one byte before a short string.
  if values[1] and string.sub(values[1], 2, #id + 1) == id then
    reply = select(2, cmsgpack.unpack(call('MGET', keys[1])[1]))
    -- WAIT covers only what its own connection wrote.
    call('PEXPIRE', keys[1], keep)
  elseif left < 0 then
    reply = {}
  else
    reply = run(now, values, micros)
    local stored = redis.pcall('SET', keys[1], cmsgpack.pack(id, reply), 'PX', keep)
    -- A full Redis refuses only a script's first write, so such a batch has changed nothing.
    if stored.err and not string.find(stored.err, 'OOM', 1, true) then
      return stored
    end
  end
  reply[#reply + 1] = now
  return reply
end
