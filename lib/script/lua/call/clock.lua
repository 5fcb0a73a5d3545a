-- Times a batch from the inside, with whichever clock the server has.

--@include versions.lua

local processClock = rawget(_G, 'os')
processClock = processClock and processClock.clock
--- From Redis 7.2 on TIME stands still in a script, and only from 7.4 on is there os.clock.
local hasClock = processClock or VERSION < FROZEN_TIME

--- Microseconds. Without a clock they are those of Redis's main thread, or 0 if INFO does not tell.
local function readClock()
  if processClock then
    return processClock() * 1000000
  elseif VERSION < FROZEN_TIME then
    local time = raw('TIME')
    return time[1] * 1000000 + time[2]
  end
  local info = redis.pcall('INFO', 'cpu')
  local system, user = string.match(
    type(info) == 'string' and info or '',
    'sys_main_thread:([%d.]+).*user_main_thread:([%d.]+)'
  )
  return system and (system + user) * 1000000 or 0
end
