-- A lock's state is one packed string, so that a whole batch is read with one MGET:
--
-- format          1
-- crowded         1 if holders are in the sorted set <key>#holders, scored by expiry
-- fence           that of the latest grant
-- permits         WRITE, READ, or the size that a semaphore's latest holder gave
-- used            the weight of all holders
-- expires, token  one holder, which is all that most locks have (an empty token if there is none)
-- alive           only while the sorted set <key>#queue has waiters: a MessagePack map that tells
--                 until when each of their processes counts as alive, and under its token until when
--                 the first one's claim in advance stands
--
-- A token is "w<n>.<process>" for a writer, or "s<permits>,<weight>,<n>.<process>". After <n>,
-- "d<ms>" asks for a direct grant with that lease: see queue.lua.

local FORMAT, WRITE, READ = 1, 0, -1
local LAYOUT, PROCESS_ID_LENGTH = '<BBdddds', 12
local call, byte, pack, unpack_from = redis.call, string.byte, struct.pack, struct.unpack

-- Redis's time, in milliseconds and microseconds, and the last fence or ticket in this slot.
local now, micros, mark
-- The greatest fence that this server had given when the batch began, or else when its pause did.
local stored_mark
-- Why newcomers are refused, if they are.
local FULL, EVICTS = -2, -4
local refusal = false
-- The milliseconds that are left of a pause after lost data, and whether the batch's process has
-- just come from another server. See generation.lua.
local pause_left, on_other_server = false, false
-- The number and the size of the clock's latest step back, if it has made one. See clock.lua.
local step_number, step_ms

-- The start of the last shared lock's token, and its numbers. Those of a batch are mostly alike.
local share, share_permits, share_weight

local function share_of(token)
  if byte(token) == 119 then
    return WRITE, 1
  end
  if not share or string.find(token, share, 1, true) ~= 1 then
    local start, permits, weight = string.match(token, '^(s(%-?%d+),(%d+),)')
    share, share_permits, share_weight = start, tonumber(permits), tonumber(weight)
  end
  return share_permits, share_weight
end

local texts = {}

-- Redis formats a number argument slowly, and most locks of a batch have the same lease.
local function text_of(number)
  local text = texts[number]
  if not text then
    text = string.format('%d', number)
    texts[number] = text
  end
  return text
end

-- A writer knows its fence best: a quorum's server that answered late has given it another.
local function renewed_fence(stored, given, permits)
  return (given > stored or permits == WRITE and given > 0) and given or stored
end

local function next_number()
  mark = mark < micros and micros or mark + 1
  return mark
end
