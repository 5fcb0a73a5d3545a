-- The undo log of the running call: a flat list of (action, key, a, b), replayed backwards. An
-- action is a command or a function. A call that succeeds only resets `top`.
--
-- A handler may note an entry before its command runs only if the entry is harmless when the
-- command then fails. A read that it makes first may fail only where the command would.

local type, unpack, select = type, unpack, select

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

local function note(action, key, a, b)
  if whole and whole[tostring(key)] then
    return
  end
  local at = top
  log[at + 1], log[at + 2], log[at + 3], log[at + 4] = action, key, a or false, b or false
  top = at + 4
end

local function nowMs()
  local time = read('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

--- Call before a write that can change a key's expiry, or remove the key along with it.
local function keepExpiry(key)
  present = {}
  if VERSION > 0 then
    return note(EXPIRY, key, read('PEXPIRETIME', key))
  end
  -- Redis 6.2 tells only the time left, which is exact if the clock did not tick meanwhile.
  local left, now = read('PTTL', key), nil
  while left >= 0 and now ~= nowMs() do
    now = nowMs()
    left = read('PTTL', key)
  end
  note(EXPIRY, key, left < 0 and left or now + left)
end

--- For a pop from the first of several keys that has something. Of an *MPOP, gives the direction.
local function keepExpiriesOfPop(command, args)
  -- The keys of xMPOP start at 2 and those of BxMPOP at 3, after their count.
  local from, to = string.find(command, 'MPOP'), #args - 1
  if from then
    to = math.min(to, from - 1 + (tonumber(args[from - 1] or '') or 0))
  end
  for i = from or 1, to do
    keepExpiry(args[i])
  end
  return from and args[to + 1]
end

--- Undoes the call's writes. Gives Redis's message if some could not be undone.
local function rollBack()
  local problem
  -- Expiries come last: one that has passed meanwhile removes its key, which no entry may revive.
  local expiries = {}
  local function try(action, ...)
    local ok, raised = pcall(action, ...)
    problem = problem or not ok and (type(raised) == 'table' and raised.err or raised) or nil
  end
  local function restoreExpiries()
    for key, at in pairs(expiries) do
      if at >= 0 then
        try(raw, 'PEXPIREAT', key, string.format('%.0f', at))
      elseif at == -1 then
        try(raw, 'PERSIST', key)
      end
    end
    expiries = {}
  end
  for at = top - 3, 1, -4 do
    local action, key, a, b = log[at], log[at + 1], log[at + 2], log[at + 3]
    if action == EXPIRY then
      expiries[tostring(key)] = a
    elseif action == SESSION then
      restoreExpiries()
      if key then
        try(raw, 'SELECT', key)
      end
      redis.set_repl(a)
    elseif type(action) == 'function' then
      try(action, key, a, b)
    else
      try(raw, action, key, unpack({ a, b }, 1, b and 2 or a and 1 or 0))
    end
  end
  restoreExpiries()
  present = {}
  return problem
end

--- Whether `word` is in a list that has a space before and after each of its words.
local function among(word, list)
  return string.find(list, ' ' .. word .. ' ', 1, true)
end

--- The place of a keyword in a command's arguments.
local function placeOf(keyword, args, from)
  for i = from, #args do
    if string.upper(tostring(args[i])) == keyword then
      return i
    end
  end
end

--- A handler that calls `keep` with the command's arguments, and then runs the command.
local function after(keep)
  return function(name, ...)
    keep(...)
    return raw(name, ...)
  end
end

local function refuse(name, why)
  local advice = 'Set rollback: false to run it without that guarantee.'
  error('ERR ' .. name .. ' cannot be rolled back' .. (why or '') .. '. ' .. advice, 0)
end
