-- Times a batch from the inside, with whichever clock the server has.

--- The processor time of Redis's main thread in microseconds, or 0 if INFO does not tell.
local function processorTime()
  local info = redis.pcall('INFO', 'cpu')
  local system, user = string.match(
    type(info) == 'string' and info or '',
    'sys_main_thread:([%d.]+).*user_main_thread:([%d.]+)'
  )
  return system and (system + user) * 1000000 or 0
end

--- Gives a function for the microseconds since `started`, and whether that is cheap and exact.
local function stopwatch(started)
  local os = rawget(_G, 'os')
  if os and os.clock then
    started = os.clock()
    return function()
      return (os.clock() - started) * 1000000
    end, true
  elseif VERSION < FROZEN_TIME then
    return function()
      local time = raw('TIME')
      return time[1] * 1000000 + time[2] - started
    end,
      true
  end
  -- From Redis 7.2 on TIME stands still in a script, and only from 7.4 on is there os.clock.
  -- INFO is slow, and a lone call has nothing to stop.
  started = not string.find(ARGV[2], '^1,%d+,%d+%a$') and processorTime()
  return function()
    return processorTime() - started
  end, false
end
