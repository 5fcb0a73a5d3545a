-- Runs a batch of calls of one user script, each all or nothing.
--
-- What stands before this text (see compile.ts) defines `body`, the user's script as a function,
-- and the settings LINES, ROLLBACK, READ_ONLY, SLOW_MS, BUDGET_MS, DEBUG and HOME_DB. The body comes
-- first, so that it keeps its line numbers and sees none of the locals here.
--
-- ARGV[2]  runs of like calls, each "<calls>,<keys>,<arguments><kind>". Their keys and arguments
--          follow in KEYS and ARGV. Kinds: k brings its keys; s has the keys of the call before;
--          o is a runOnce, with one more key and two more arguments (see call/once.lua).
--          A "!" before them forbids stopping early.
-- The last of ARGV is empty, or says why runOnce may make no new record (see records.ts).
-- Reply    a result for each call that ran (see call/result.lua), and then the microseconds that
--          they took, or -1 if the server cannot tell. Past BUDGET_MS no further call starts.

--@include ../../redis/lua/batch.lua
--@include call/result.lua
--@include call/sandbox.lua

local keys, args, record, fingerprint, keepMs, startedAt

local function slice(list, from, count)
  if count == 1 then
    return { list[from] }
  elseif count == 2 then
    return { list[from], list[from + 1] }
  elseif count <= 1000 then
    return { unpack(list, from, from + count - 1) }
  end
  local part = {}
  for i = 1, count do
    part[i] = list[from + i - 1]
  end
  return part
end

--- Gives the call's result, and whether that is a failure.
local function attempt()
  local result = record and extras().recall(record, fingerprint, startedAt)
  if result then
    return result
  end
  result = body(keys, args, sandbox, sandbox)
  if type(result) ~= 'number' then
    if type(result) == 'table' and type(rawget(result, 'err')) == 'string' then
      return { FAILED, result.err, 0 }, true
    end
    result = resultOf(result, protocol)
  end
  if altered then
    extras().resetSession()
  end
  if record then
    extras().remember(record, fingerprint, result, startedAt, keepMs)
  end
  if trims and not strayed then
    extras().finishTrims()
  end
  return result
end

local function runCall()
  local ok, result, failed = xpcall(attempt, failureOf)
  if failed or strayed or not ok then
    if strayed or type(result) ~= 'table' then
      -- Lua calls no handler when it is out of memory or of C stack.
      result = { FAILED, tostring(result), 0 }
    end
    trims = nil
    if altered then
      extras().resetSession()
    end
    if top > 0 then
      result[4] = extras().rollBack()
    end
  end
  if parked then
    extras().dropParked()
  end
  top, whole = 0, nil
  return result
end

--@include call/clock.lua

return serve(1, function(now, _, micros)
  startedAt = now
  local KEYS, ARGV = KEYS, ARGV
  local elapsed, exact = stopwatch(micros)
  local results, done, keysAt, nextKey, nextArg = {}, 0, 2, 2, 3
  local checkAt, unfinished = string.byte(ARGV[2]) ~= 33 and 1, false
  for calls, keyCount, argCount, kind in string.gmatch(ARGV[2], '(%d+),(%d+),(%d+)(%a)') do
    keyCount, argCount, record = keyCount + 0, argCount + 0, nil
    for _ = 1, calls + 0 do
      if done == checkAt then
        local spent = elapsed()
        unfinished = spent > BUDGET_MS * 1000
        if unfinished then
          break
        end
        -- Reading the clock costs a fifth of a short call, so short calls go some at a time.
        checkAt = done + (spent > done * 100 and 1 or exact and 8 or 16)
      end
      if kind ~= 's' then
        keysAt, nextKey = nextKey, nextKey + keyCount
      end
      keys, args = slice(KEYS, keysAt, keyCount), slice(ARGV, nextArg, argCount)
      nextArg = nextArg + argCount
      if kind == 'o' then
        record, fingerprint, keepMs = KEYS[nextKey], ARGV[nextArg], ARGV[nextArg + 1]
        nextKey, nextArg = nextKey + 1, nextArg + 2
      end
      done = done + 1
      results[done] = runCall()
      if strayed then
        -- It runs again later, unless its rollback failed.
        if not results[done][4] then
          results[done], done = nil, done - 1
        end
        unfinished = true
        break
      end
    end
    if unfinished then
      break
    end
  end
  if done == 0 and strayed then
    return
  end
  local took = exact and math.max(math.floor(elapsed()), 0) or -1
  if logged or SLOW_MS and (took < 0 or took >= SLOW_MS * 1000) then
    results[1] = { REPORT, results[1], took, done, logged }
  end
  results[done + 1] = took
  return results, unfinished
end)
