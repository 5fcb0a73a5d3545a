-- Sells one item of a rush round.
-- KEYS: round
-- Reply: how many are sold
local stock = tonumber(redis.call('HGET', KEYS[1], 'stock') or 0)
if stock < 1 then
  return redis.error_reply('SOLD_OUT')
end
redis.call('HSET', KEYS[1], 'stock', stock - 1)
return redis.call('HINCRBY', KEYS[1], 'sold', 1)
