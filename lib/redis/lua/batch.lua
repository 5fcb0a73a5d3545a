-- The frame around every batch: it runs at most once, and never after its caller has given up.
--
-- KEYS[1]  the receipt, which holds the id and the reply of the last batch that used it
-- ARGV[1]  the batch's id
-- ARGV[2]  the time, in Redis's milliseconds, after which the batch must not run
--
-- serve(prefetch, run) calls run(now, values, micros), where values[i] is the string at KEYS[i] for
-- each i <= prefetch, and `now` and `micros` are Redis's time. `run` returns a list without holes.
-- Reply: that list and then the time; or the time alone, if it was too late.

local function serve(prefetch, run)
  local time = redis.call('TIME')
  local micros = time[1] * 1000000 + time[2]
  local now = math.floor(micros / 1000)
  local id, left = ARGV[1], ARGV[2] - now

  local values = redis.call('MGET', unpack(KEYS, 1, math.min(prefetch, 1000)))
  for from = 1001, prefetch, 1000 do
    local more = redis.call('MGET', unpack(KEYS, from, math.min(prefetch, from + 999)))
    for i = 1, #more do
      values[from + i - 1] = more[i]
    end
  end

  -- The receipt outlives the deadline, so a copy that finds none was never run or is too late.
  local keep = string.format('%d', math.max(left, 0) + 1000)
  local receipt, reply = values[1], nil
  if receipt and string.sub(receipt, 1, #id) == id then
    reply = cmsgpack.unpack(string.sub(receipt, #id + 1))
    -- WAIT covers only what its own connection wrote.
    redis.call('PEXPIRE', KEYS[1], keep)
  elseif left < 0 then
    reply = {}
  else
    reply = run(now, values, micros)
    local stored = redis.pcall('SET', KEYS[1], id .. cmsgpack.pack(reply), 'PX', keep)
    -- A full Redis refuses only a script's first write, so such a batch has changed nothing.
    if stored.err and not string.find(stored.err, 'OOM', 1, true) then
      return stored
    end
  end
  reply[#reply + 1] = now
  return reply
end
