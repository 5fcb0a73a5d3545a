-- Notices that Redis's clock has gone back, which would stretch every lease by as much.
--
-- The slot's key "clock" holds the latest time that a batch has seen, give or take CLOCK_GRAIN_MS.
-- After a step back, the number of the step (1 to 7, and round again) and its size follow. A lock's
-- score in the index of expiries has that number as its eighths, which tells whether the lock was
-- written before the step. The size is never overestimated, so no lease ends early.
--@include writes.lua

local CLOCK_GRAIN_MS = 250

local seen = tonumber(values[4])
if not seen and values[4] then
  local latest, number, size = string.match(values[4], '^(%d+) ([1-7]) (%d+)$')
  seen, step_number, step_ms = tonumber(latest), tonumber(number), tonumber(size)
end
if not (seen and now > seen - CLOCK_GRAIN_MS and now < seen + CLOCK_GRAIN_MS) then
  if seen and now < seen and seen < 2 ^ 53 then
    step_number, step_ms = (step_number or 0) % 7 + 1, seen - now
  end
  write(KEYS[4], string.format(step_number and '%d %d %d' or '%d', now, step_number, step_ms))
end
