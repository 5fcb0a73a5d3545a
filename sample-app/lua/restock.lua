-- Adds items to a sale.
-- KEYS: sale, audit
-- ARGV: items
local sale, audit = KEYS[1], KEYS[2]
local items = ARGV[1]

if redis.call('EXISTS', sale) == 0 then
  return redis.error_reply('NO_SALE')
end

redis.call('HINCRBY', sale, 'total', items)
redis.call('HINCRBY', sale, 'stock', items)
redis.call('XADD', audit, '*', 'event', 'restocked', 'quantity', items)
