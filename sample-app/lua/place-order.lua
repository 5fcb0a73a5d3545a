-- Takes items from stock and records an order for them.
-- KEYS: sale, orders, buyers, unpaid, audit, this buyer's orders
-- ARGV: buyer, quantity
-- Reply: the order, as JSON
local sale, orders, buyers, unpaid, audit, ordersOfBuyer = unpack(KEYS)
local buyer, quantity = ARGV[1], tonumber(ARGV[2])

local terms = redis.call('HMGET', sale, 'stock', 'perBuyer', 'priceCents', 'payWithinSeconds')
if not terms[1] then
  return redis.error_reply('NO_SALE')
end
local stock, perBuyer = tonumber(terms[1]), tonumber(terms[2])

-- The cap comes first, so that a buyer who already has an item never hears "sold out".
if tonumber(redis.call('HGET', buyers, buyer) or 0) + quantity > perBuyer then
  return redis.error_reply('OVER_CAP')
elseif stock == 0 then
  return redis.error_reply('SOLD_OUT')
elseif stock < quantity then
  return redis.error_reply('TOO_FEW_LEFT')
end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local order = {
  -- Made here, not by the caller: a retry under an Idempotency-Key must send the same arguments.
  id = redis.call('HINCRBY', sale, 'lastOrderId', 1),
  buyer = buyer,
  quantity = quantity,
  amountCents = quantity * terms[3],
  status = 'created',
  payByMs = now + terms[4] * 1000,
}
local json = cjson.encode(order)

redis.call('HINCRBY', sale, 'stock', -quantity)
redis.call('HINCRBY', sale, 'created', 1)
redis.call('HINCRBY', buyers, buyer, quantity)
redis.call('HSET', orders, order.id, json)
redis.call('ZADD', ordersOfBuyer, order.id, order.id)
redis.call('ZADD', unpaid, order.payByMs, order.id)
local entry = { 'order', order.id, 'buyer', buyer, 'quantity', quantity }
redis.call('XADD', audit, '*', 'event', 'created', unpack(entry))
return json
