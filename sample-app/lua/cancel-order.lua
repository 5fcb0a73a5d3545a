-- Cancels an unpaid order and puts its items back. A repeat changes nothing.
-- KEYS: sale, orders, buyers, unpaid, audit
-- ARGV: order id, 'cancelled' and the buyer who asks; or order id and 'expired'
-- Reply: the order, as JSON
local sale, orders, buyers, unpaid, audit = unpack(KEYS)
local id, event, asker = ARGV[1], ARGV[2], ARGV[3]

local json = redis.call('HGET', orders, id)
local order = json and cjson.decode(json)
if not order or (event == 'cancelled' and order.buyer ~= asker) then
  return redis.error_reply('NO_ORDER')
elseif order.status == 'paid' and event == 'cancelled' then
  return redis.error_reply('ALREADY_PAID')
elseif order.status ~= 'created' then
  return json
end

order.status = 'cancelled'
order.expired = event == 'expired'
json = cjson.encode(order)

redis.call('HSET', orders, id, json)
redis.call('ZREM', unpaid, id)
redis.call('HINCRBY', buyers, order.buyer, -order.quantity)
redis.call('HINCRBY', sale, 'stock', order.quantity)
redis.call('HINCRBY', sale, 'created', -1)
redis.call('HINCRBY', sale, 'cancelled', 1)
local entry = { 'order', id, 'buyer', order.buyer, 'quantity', order.quantity }
redis.call('XADD', audit, '*', 'event', event, unpack(entry))
return json
