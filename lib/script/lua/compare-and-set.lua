-- Replaces a string if it has the expected value.
--
-- KEYS[1]     the string
-- ARGV[1, 2]  "1" and the expected value, or "0" if the key must be missing
-- ARGV[3, 4]  "1" and the next value, or "0" to delete the key
-- ARGV[5]     the new time to live in milliseconds, or "0" to keep the expiry
-- Reply       1 if the value was as expected, else 0

if redis.call('GET', KEYS[1]) ~= (ARGV[1] == '1' and ARGV[2]) then
  return 0
elseif ARGV[3] == '0' then
  redis.call('DEL', KEYS[1])
elseif ARGV[5] == '0' then
  redis.call('SET', KEYS[1], ARGV[4], 'KEEPTTL')
else
  redis.call('SET', KEYS[1], ARGV[4], 'PX', ARGV[5])
end
return 1
