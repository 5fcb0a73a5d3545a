-- Counters. The reply cannot tell one that was 0 from one that was missing, so that is asked first,
-- unless the batch has already seen the key.

--@include helpers.lua

local function getString(name, key, ...)
  local value = raw(name, key, ...)
  if value then
    seen(key)
  end
  return value
end

local function takeBack(key, opposite, amount)
  if amount == '-9223372036854775808' or amount == -2 ^ 63 then
    -- The least 64-bit integer has no opposite. Either command, where it accepts it, adds it.
    raw('INCRBY', key, '9223372036854775807')
    raw('INCR', key)
  else
    raw(opposite, key, amount or 1)
  end
end

local function counting(opposite)
  return function(name, key, ...)
    local existed = exists(key)
    local reply = raw(name, key, ...)
    if existed then
      seen(key)
      note(takeBack, key, opposite, (...))
    else
      note('DEL', key)
    end
    return reply
  end
end

handlers.GET = getString
handlers.INCR = counting('DECRBY')
handlers.INCRBY = counting('DECRBY')
handlers.DECR = counting('INCRBY')
handlers.DECRBY = counting('INCRBY')
