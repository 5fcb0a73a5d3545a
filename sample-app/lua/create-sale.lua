-- Opens a sale with all of its items in stock.
-- KEYS: sale, audit
-- ARGV: title, price in cents, items per buyer, seconds to pay, items
local sale, audit = KEYS[1], KEYS[2]
local items = ARGV[5]

if redis.call('EXISTS', sale) == 1 then
  return redis.error_reply('SALE_EXISTS')
end

redis.call('HSET', sale, 'title', ARGV[1], 'priceCents', ARGV[2])
redis.call('HSET', sale, 'perBuyer', ARGV[3], 'payWithinSeconds', ARGV[4])
redis.call('HSET', sale, 'total', items, 'stock', items)
redis.call('XADD', audit, '*', 'event', 'opened', 'quantity', items)
