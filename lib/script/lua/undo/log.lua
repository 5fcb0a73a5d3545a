-- The undo log of the running call: a flat list of (action, key, a, b), replayed backwards. An
-- action is a command, a function, 'expiry' or 'session'. A call that succeeds only resets `top`.
--
-- A handler may note an entry before its command runs only if the entry is harmless when the
-- command then fails. A read that it makes first may fail only where the command would.

--- The key that Redis takes an argument for. `tostring` would round a long id to 14 digits.
local function nameOf(key)
  if type(key) ~= 'number' then
    return key
  end
  return key % 1 == 0 and string.format('%.17g', key) or tostring(key)
end

local function note(action, key, a, b)
  if whole and whole[nameOf(key)] then
    return
  end
  -- A list that grows from nothing is copied at each power of two.
  local list, at = log or { false, false, false, false, false, false, false, false }, top
  list[at + 1], list[at + 2], list[at + 3], list[at + 4] = action, key, a or false, b or false
  log, top = list, at + 4
end
