-- Runs a batch of calls of one user script, each all or nothing.
--
-- compile.ts puts before this text `body`, the user's script as a function, then state.lua and the
-- handlers. The body comes first, so that it keeps its line numbers and sees none of these locals.
-- Names in capitals that no Lua defines are its settings. A block `if SETTING then` is left out if the
-- setting is false, and so are the functions that nothing then calls (see link.ts).
--
-- ARGV[2]  a byte, 1 if the batch may stop early. Then runs of like calls, whose keys and arguments
--          follow in KEYS and ARGV. A run is four numbers: its calls, the keys and the arguments of
--          each, and how far one call's keys are from the next one's, which is 0 if they share them
-- With ONCE, each call has one more key and two more arguments (see call/once.lua), and the last of
-- ARGV is empty, or says why no new record may be made (see records.ts).
-- Reply    a result for each call that ran (see call/result.lua), and then the microseconds that
--          they took, or -1 if the server cannot tell. Past BUDGET_MS no further call starts.

--@include ../../redis/lua/batch.lua
--@include call/attempt.lua
--@include call/bulk.lua
--@include call/clock.lua

local RUN, RUN_SIZE = '<I4I4I4I4', 16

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

local results, restoreBulk

local reply = serve(1, function(now, _, started)
  local runs = ARGV[2]
  local mayStop, firstCalls = struct.unpack('<BI4', runs)
  -- A lone call has nothing to stop.
  local checkAt = mayStop == 1 and (firstCalls > 1 or #runs > 1 + RUN_SIZE) and 1
  if processClock or checkAt and not hasClock then
    started = readClock()
  end
  -- With room for a lone call's reply.
  results = { nil, nil, nil }
  local done = 0

  --- Runs the calls that have no result yet. True if it has stopped early.
  local function runCalls()
    local KEYS, ARGV, before, firstKey, firstArg = KEYS, ARGV, 0, 2, 3
    for at = 2, #runs, RUN_SIZE do
      local calls, keyCount, argCount, keyStep = struct.unpack(RUN, runs, at)
      local keys, args
      for i = done - before, calls - 1 do
        if done == checkAt then
          local spent = readClock() - started
          if spent > BUDGET_MS * 1000 then
            return true
          end
          -- Reading the clock costs half of a short call, so short calls go some at a time.
          checkAt = done + (spent > done * 100 and 1 or hasClock and 8 or 16)
        end
        local keysAt, argsAt = firstKey + i * keyStep, firstArg + i * argCount
        -- A script that only reads its KEYS and ARGV can be given the same tables again.
        if REUSES_INPUT and keys then
          for k = 1, keyStep do
            keys[k] = KEYS[keysAt + k - 1]
          end
          for k = 1, argCount do
            args[k] = ARGV[argsAt + k - 1]
          end
        else
          keys, args = slice(KEYS, keysAt, keyCount), slice(ARGV, argsAt, argCount)
        end
        results[done + 1] = attempt(keys, args, now)
        done = done + 1
      end
      before, firstArg = before + calls, firstArg + calls * argCount
      firstKey = firstKey + keyCount + (calls - 1) * keyStep
    end
  end

  local ok, outcome = xpcall(runCalls, failureOf)
  while not ok do
    -- Lua calls no handler when it is out of memory or of C stack.
    local failure = abort(type(outcome) == 'table' and outcome or { FAILED, tostring(outcome), 0 })
    -- A call that has strayed runs again later, unless its rollback failed.
    if not strayed or failure[4] then
      done = done + 1
      results[done] = failure
    end
    if not strayed then
      ok, outcome = xpcall(runCalls, failureOf)
    elseif done > 0 then
      ok, outcome = true, true
    else
      return
    end
  end

  local took = hasClock and readClock() - started or -1
  took = hasClock and took < 0 and 0 or took - took % 1
  if DYNAMIC and logged or SLOW_MS and (took < 0 or took >= SLOW_MS * 1000) then
    results[1] = { REPORT, results[1], took, done, logged }
  end
  results[done + 1] = took
  if bulky and batch_id > 0 then
    restoreBulk = setBulkAside(results)
  end
  return results, outcome
end)

if restoreBulk and reply == results then
  restoreBulk()
elseif not results then
  fetchBulk(reply)
end
return reply
