-- The undo log of the running call: a flat list of (action, key, a, b), replayed backwards. An
-- action is a command or a function. A call that succeeds only resets `top`.
--
-- A handler may note an entry before its command runs only if the entry is harmless when the
-- command then fails. A read that it makes first may fail only where the command would.

local type, unpack = type, unpack

--- `raw` runs the script's own command. `read` answers in RESP2, whatever the script has chosen.
local raw = redis.call
local read = raw

local VERSION, FROZEN_TIME = redis.REDIS_VERSION_NUM or 0, 0x070200
local EXPIRY, SESSION = 1, 2

local log, top = { false, false, false, false, false, false, false, false }, 0
--- The keys that this call has saved whole. Their later writes need no entries.
local whole
--- Strings that are known to exist. Whatever can remove a key empties this.
local present = {}
--- The call has changed its protocol, database or replication.
local altered = false
--- What the call has left for its end: see whole-keys.lua and streams.lua.
local parked, trims

--- The key that Redis takes an argument for. `tostring` would round a long id to 14 digits.
local function nameOf(key)
  return type(key) == 'number' and key % 1 == 0 and string.format('%.17g', key) or tostring(key)
end

local function note(action, key, a, b)
  if whole and whole[nameOf(key)] then
    return
  end
  local at = top
  log[at + 1], log[at + 2], log[at + 3], log[at + 4] = action, key, a or false, b or false
  top = at + 4
end
