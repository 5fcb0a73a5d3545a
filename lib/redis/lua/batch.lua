-- Goes around every batch, so that it runs at most once, in its turn, and never after its deadline.
--
-- KEYS[1]  the receipt, which holds the reply of the last batch that used it. `run` may delete or
--          overwrite it, but must not change its expiry
-- ARGV[1]  five doubles, two bytes and a short, with times in Redis's milliseconds:
--          id        the batch's, or 0 if it only reads. It then gets no receipt, and may run again
--          previous  that of the batch before it, if that was still unanswered. Its receipt is then
--                    the last of KEYS
--          earliest  before this time, the clock must have stepped back
--          latest    after this time, this copy has waited in Redis for too long
--          deadline  after this time, no copy starts
--          evicts    1 if the server may evict keys that expire. The sweeper's index then follows
--                    the other KEYS
--          gated     1 if the slot may be retired. The key that says so (see spread.lua) is then the
--                    very last
--          clock     tells this server's clock from one that is set differently
--
-- serve(prefetch, run) calls run(now, values, micros), where values[i] is the string at KEYS[i] for
-- 1 < i <= prefetch, and `now` and `micros` are Redis's time. `run` returns a list without holes,
-- and also true if it has left the batch's last operations undone; or nothing, if it has done
-- none and must wait until its slot has moved. A third value takes the list's place in the receipt.
-- Reply: that list and then the time; or the time alone, if the batch did not run.

--@include expiries.lua

-- A receipt is two MessagePack values: a short string, which has one byte before it, and the reply.
-- The string has the batch's id, negative unless all was done, the time until which it is kept, and
-- by which clock. A key that goes to another server keeps the time that it has left, not its end.
local RECEIPT_HEAD, STORED_HEAD, STORED_HEAD_SIZE = '<i6i6H', '<xi6i6H', 15
-- A receipt outlives the deadline by between one and two of these. So a copy that finds none was never
-- run or is too late, and most batches need not move the expiry, which doubles the cost of a write.
local RECEIPT_MARGIN_MS = 1000

local batch_id, previous_id, earliest, latest, deadline, evicts, gated, clock_id =
  struct.unpack('<dddddBBH', ARGV[1])
local gate = gated == 1 and table.remove(KEYS)
local records_index = evicts == 1 and table.remove(KEYS)
local previous_receipt = previous_id > 0 and table.remove(KEYS)

-- Stores a value for `ms`, out of eviction's reach. It may stay a little longer: see expiries.lua.
local function keep(key, value, now, ms, call)
  call = call or redis.call
  if not records_index then
    return call('SET', key, value, 'PX', string.format('%d', ms))
  end
  local stored = call('SET', key, value)
  if not stored.err then
    expire_at(records_index, { string.format('%d', now + ms), key })
  end
  return stored
end

local function serve(prefetch, run)
  local call, keys, unpack_from = redis.call, KEYS, struct.unpack
  local time = call('TIME')
  local micros = time[1] * 1000000 + time[2]
  local now = (micros - micros % 1000) / 1000

  local values, previous
  if prefetch == 1 then
    -- A user's script may have left a large reply, and Lua hashes every byte of what it is given.
    values = { batch_id > 0 and call('GETRANGE', keys[1], '0', '14') }
    previous = previous_receipt and call('GETRANGE', previous_receipt, '0', '14')
  else
    values = call('MGET', unpack(keys, 1, prefetch < 1000 and prefetch or 1000))
    for from = 1001, prefetch, 1000 do
      local more = call('MGET', unpack(keys, from, math.min(prefetch, from + 999)))
      for i = 1, #more do
        values[from + i - 1] = more[i]
      end
    end
    previous = previous_receipt and call('MGET', previous_receipt)[1]
  end
  local stored_id, kept_until, kept_by = 0, 0, nil
  if values[1] and #values[1] >= STORED_HEAD_SIZE then
    stored_id, kept_until, kept_by = unpack_from(STORED_HEAD, values[1])
  end
  local in_turn = not previous_receipt
    or previous
      and #previous >= STORED_HEAD_SIZE
      and unpack_from(STORED_HEAD, previous) == previous_id

  local keep_until = (deadline > now and deadline or now) + 2 * RECEIPT_MARGIN_MS
  local reply, unfinished, for_copies
  if batch_id > 0 and (stored_id == batch_id or stored_id == -batch_id) then
    local receipt = call('MGET', keys[1])[1]
    reply = select(2, cmsgpack.unpack(receipt))
    -- WAIT covers only what its own connection wrote. A full Redis takes this write, and so the next.
    call('PEXPIRE', keys[1], string.format('%d', keep_until - now))
    if records_index then
      keep(keys[1], receipt, now, keep_until - now)
    end
  elseif now < earliest or now > latest or not in_turn then
    reply = {}
  elseif gate and call('EXISTS', gate) == 1 then
    return redis.error_reply('RETIRED the keys of this slot are spread over others')
  else
    reply, unfinished, for_copies = run(now, values, micros)
    if not reply then
      return redis.error_reply('TRYAGAIN the slot is moving')
    end
    local id, stored = unfinished and -batch_id or batch_id, nil
    if id == 0 then
      -- This write of nothing goes to no replica, and shows whether the server has become one.
      local probe = redis.pcall('SETRANGE', keys[1], '0', '')
      stored = type(probe) == 'table' and string.find(probe.err, 'READONLY') and probe or {}
    elseif
      kept_by == clock_id
      and kept_until <= keep_until
      and kept_until >= keep_until - RECEIPT_MARGIN_MS
    then
      local receipt =
        cmsgpack.pack(struct.pack(RECEIPT_HEAD, id, kept_until, clock_id), for_copies or reply)
      stored = redis.pcall('SET', keys[1], receipt, 'XX', 'KEEPTTL')
    end
    if not stored then
      local receipt =
        cmsgpack.pack(struct.pack(RECEIPT_HEAD, id, keep_until, clock_id), for_copies or reply)
      stored = keep(keys[1], receipt, now, keep_until - now, redis.pcall)
    end
    -- A full Redis refuses only a script's first write, so such a batch has changed nothing.
    if stored.err and not string.find(stored.err, 'OOM', 1, true) then
      return stored
    end
  end
  reply[#reply + 1] = now
  -- Redis makes an integer of every number. Dragonfly, whose Lua has floats too, does not.
  if rawget(math, 'tointeger') then
    local function truncate(list)
      for i, item in ipairs(list) do
        if type(item) == 'number' then
          list[i] = math.modf(item)
          list[i] = math.tointeger(list[i]) or item
        elseif type(item) == 'table' then
          truncate(item)
        end
      end
    end
    truncate(reply)
  end
  return reply
end
