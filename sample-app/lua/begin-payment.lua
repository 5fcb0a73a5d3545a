-- Marks an order with the fence of the lock holder that is about to take payment for it. From
-- here on, finish-payment.lua refuses every earlier holder.
-- KEYS: orders
-- ARGV: order id, buyer, fence
-- Reply: the order, as JSON
local orders = KEYS[1]
local id, buyer, fence = ARGV[1], ARGV[2], ARGV[3]

local json = redis.call('HGET', orders, id)
local order = json and cjson.decode(json)
if not order or order.buyer ~= buyer then
  return redis.error_reply('NO_ORDER')
elseif order.status == 'cancelled' then
  return redis.error_reply('ORDER_CANCELLED')
elseif order.status == 'paid' then
  return json
elseif tonumber(fence) < tonumber(order.fence or 0) then
  return redis.error_reply('STALE_FENCE')
end

-- Kept as text: cjson would round a number to 14 digits, and a fence has 16.
order.fence = fence
json = cjson.encode(order)
redis.call('HSET', orders, id, json)
return json
