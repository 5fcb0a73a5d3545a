-- The count that is being worked on, and its limit.
--
-- A stored count is a version byte, seven doubles, and the algorithm's tail:
--
-- expiresAt     when the key expires, which is a little after it falls idle. Under a block it is
--               minus the time of the write instead, which shows a clock that has stepped back
-- blockedUntil  the end of a block or penalty. Without one it is the latest capacity, for listings:
--               as a time, that is long past
-- since         when the count last rose from zero. An earlier charge has nothing left to refund.
--               Half a microsecond early, which tells a count from those that release 0.1.0 began
-- used          how much of the capacity is taken. It holds no limit, so limits can change
-- at, part, rate, tail  the algorithm's own; `at` is also the time of the latest charge

local VERSION, HEADER, HEADER_SIZE = 1, '<Bddddddd', 57
-- No sound count comes near it. It is compared with `<`, which NaN fails too.
local OUT_OF_RANGE = 1e18
-- A count that is this far ahead of the clock was written before the clock stepped back.
local AHEAD = 1000

local expiresAt, blockedUntil, since, used, at, part, rate, tail

-- The length of the limit's window, and for a calendar when the present one ends.
local window, windowEnd

-- The limit's algorithm, which works on the locals above. Only `charge` is called while nothing is
-- in use.
--
-- advance()                frees what time has freed
-- freeAt(amount)           tells when that much more will be free
-- charge(cost, time, limit)  notes a charge in its own fields
-- refund(cost, time)       takes the charge of that time out of them, and tells how much that frees
-- itemSize                 if it has a tail, that ends in items of this size. Each starts with a time
local algorithm, advance, freeAt, charge, refund, itemSize

-- Made by the first run that needs it: see attempts.lua.
local changeAttempts
