-- Lists unpaid orders whose time is up, by the same clock that set it.
-- KEYS: unpaid
-- ARGV: the most ids to give
-- Reply: order ids, oldest first
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
return redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', now, 'LIMIT', 0, ARGV[1])
