-- The steps that take a Cluster from format 1 to format 2. Each is safe to repeat, at any time.
--
-- A slot's key "spread" only ever advances through these stages:
--   moving  In a slot of format 1, no batch runs any more, so its keys stand still and can be copied.
--   moved   Its keys are all in the slots of format 2, which take no more copies.
--   done    So it is with all slots.
--
-- KEYS[1]     the slot's stage
-- KEYS[2]     the names of the keys that were copied to this slot. None is copied twice, which would
--             bring back a lock that has been released, or a count as it was
-- KEYS[3..5]  the slot's indexes of expiries
-- KEYS[6..]   the keys to work on, and last a key that never exists
-- ARGV[1]     the step. The rest are its arguments

local call = redis.call
local STAGES = { moving = 1, moved = 2, done = 3 }
local INDEXES, FIRST, LAST = 3, 6, #KEYS - 1
local MAX_BYTES, MAX_ARGUMENTS = 1000000, 2000
-- If two servers' clocks differ by less, a lease's margin covers it.
local MIN_SKEW_MS = 100

local time = call('TIME')
local micros = time[1] * 1000000 + time[2]
local now = math.floor(micros / 1000)
local stage = STAGES[call('MGET', KEYS[1])[1]] or 0

-- A full Redis refuses a script only until its first write, and always lets a DEL through.
call('DEL', KEYS[#KEYS])

-- It always writes, since WAIT covers only what its own connection wrote.
local function advance(name)
  stage = math.max(stage, STAGES[name])
  call('SET', KEYS[1], ({ 'moving', 'moved', 'done' })[stage])
end

local steps = {}

function steps.mark()
  advance(ARGV[2])
  if stage > STAGES.moving then
    call('DEL', KEYS[2])
  end
  return 1
end

-- A string or a sorted set, with its expiry and its scores in the indexes; or '' for no such key.
local function copy_of(key)
  local ttl = call('PTTL', key)
  local value = ttl ~= -2
    and (call('MGET', key)[1] or redis.pcall('ZRANGE', key, '0', '-1', 'WITHSCORES'))
  if not value or value.err then
    return ''
  end
  local scores = {}
  for i = 1, INDEXES do
    local score = redis.pcall('ZSCORE', KEYS[2 + i], key)
    scores[i] = type(score) == 'string' and score or ''
  end
  return cmsgpack.pack(value, ttl, scores, now)
end

-- Gives copies of the first keys, and of all unless they are large.
function steps.export()
  advance('moving')
  local copies, bytes = {}, 0
  for at = FIRST, LAST do
    copies[#copies + 1] = copy_of(KEYS[at])
    bytes = bytes + #copies[#copies]
    if bytes > MAX_BYTES then
      break
    end
  end
  return copies
end

local function restore(key, value, ttl, scores, copied_at)
  if now - copied_at > MIN_SKEW_MS and string.find(key, '^[^{]*{%w+}:generation$') then
    -- Leases may seem to have ended on this server. A new generation with a pause, as in the locks'
    -- generation.lua, lets living holders renew.
    local known = tonumber(string.match(value, '^%d+')) or 0
    value = string.format('%.0f %.0f 1 0', math.max(micros, known + 1), now)
  end
  if type(value) == 'string' then
    call('SET', key, value)
  else
    call('DEL', key)
    for at = 1, #value, 2 do
      value[at], value[at + 1] = value[at + 1], value[at]
    end
    for from = 1, #value, MAX_ARGUMENTS do
      call('ZADD', key, unpack(value, from, math.min(#value, from + MAX_ARGUMENTS - 1)))
    end
  end
  if ttl >= 0 then
    call('PEXPIRE', key, string.format('%.0f', ttl + 1))
  end
  for i, score in ipairs(scores) do
    if score ~= '' then
      call('ZADD', KEYS[2 + i], score, key)
    end
  end
end

-- Its arguments are the keys' copies.
function steps.import()
  advance('moving')
  for at = FIRST, stage == STAGES.moving and LAST or 0 do
    if not call('ZSCORE', KEYS[2], KEYS[at]) then
      restore(KEYS[at], cmsgpack.unpack(ARGV[2 + at - FIRST]))
      call('ZADD', KEYS[2], '0', KEYS[at])
    end
  end
  return 1
end

function steps.drop()
  call('DEL', unpack(KEYS, FIRST, LAST))
  for i = 1, INDEXES do
    redis.pcall('ZREM', KEYS[2 + i], unpack(KEYS, FIRST, LAST))
  end
  return 1
end

-- Gives 1 if process ARGV[2] is the one to empty this slot, for the next ARGV[3] milliseconds.
function steps.claim()
  local owner = call('MGET', KEYS[FIRST])[1]
  if owner and owner ~= ARGV[2] then
    return 0
  end
  call('SET', KEYS[FIRST], ARGV[2], 'PX', ARGV[3])
  return 1
end

return steps[ARGV[1]]()
