-- Replays the undo log.

--- Undoes the call's writes. Gives Redis's message if some could not be undone.
local function rollBack()
  local last = top
  top, present = 0, nil
  -- A full Redis refuses writes until a script has made one. While it does there is nothing to undo,
  -- and a needless DEL would let the rest of the batch write. The script may have caught the
  -- refusal, so Redis is asked, with a write to the receipt, which the batch's end replaces.
  local probe = not mayWrite and redis.pcall('SET', KEYS[1], '', 'XX', 'KEEPTTL')
  if probe and probe.err and string.find(probe.err, 'OOM command', 1, true) then
    return nil
  end
  mayWrite = true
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
  for at = last - 3, 1, -4 do
    local action, key, a, b = log[at], log[at + 1], log[at + 2], log[at + 3]
    if action == 'expiry' then
      expiries[nameOf(key)] = a
    elseif action == 'session' then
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
  return problem
end
