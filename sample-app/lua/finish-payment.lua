-- Marks an order as paid, unless a later lock holder has begun to pay or has cancelled it.
-- KEYS: sale, orders, unpaid, uncaptured, audit
-- ARGV: order id, fence
-- Reply: the order, as JSON
local sale, orders, unpaid, uncaptured, audit = unpack(KEYS)
local id, fence = ARGV[1], ARGV[2]

local json = redis.call('HGET', orders, id)
local order = json and cjson.decode(json)
if not order then
  return redis.error_reply('NO_ORDER')
elseif order.fence ~= fence then
  return redis.error_reply('STALE_FENCE')
elseif order.status == 'cancelled' then
  return redis.error_reply('ORDER_CANCELLED')
elseif order.status == 'paid' then
  return json
end

order.status = 'paid'
json = cjson.encode(order)

redis.call('HSET', orders, id, json)
redis.call('ZREM', unpaid, id)
redis.call('SADD', uncaptured, id)
redis.call('HINCRBY', sale, 'created', -1)
redis.call('HINCRBY', sale, 'paid', 1)
local entry = { 'order', id, 'buyer', order.buyer, 'quantity', order.quantity }
redis.call('XADD', audit, '*', 'event', 'paid', unpack(entry))
return json
