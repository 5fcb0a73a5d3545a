-- The commands that need none of the extras: reads, counters, and adding one member to a set.

local function commonCommand(command)
  if command == 'GET' then
    return function(name, key, ...)
      local value = raw(name, key, ...)
      if value then
        present[key] = true
      end
      return value
    end
  end
  local opposite = (command == 'DECR' or command == 'DECRBY') and 'INCRBY'
    or (command == 'INCR' or command == 'INCRBY') and 'DECRBY'
  if opposite and not READ_ONLY then
    local function takeBack(key, amount)
      if amount == '-9223372036854775808' or amount == -2 ^ 63 then
        -- The least 64-bit integer has no opposite. Either command, where it accepts it, adds it.
        raw('INCRBY', key, '9223372036854775807')
        raw('INCR', key)
      else
        raw(opposite, key, amount or 1)
      end
    end
    return function(name, key, ...)
      -- The reply cannot tell a counter that was 0 from one that was missing.
      local existed = present[key] or read('EXISTS', key) == 1
      local reply = raw(name, key, ...)
      present[key] = true
      note(existed and takeBack or 'DEL', key, existed and (...))
      return reply
    end
  elseif command == 'SADD' and not READ_ONLY then
    return function(name, key, member, ...)
      if select('#', ...) > 0 then
        return extras().undoable(command)(name, key, member, ...)
      end
      local added = raw(name, key, member)
      if added == 1 then
        note('SREM', key, member)
      end
      return added
    end
  end
  -- Only to save a question: the server is asked about reads that are not here.
  local reads = [[ EXISTS MGET TIME TTL PTTL TYPE PUBLISH SPUBLISH STRLEN GETRANGE GETBIT BITCOUNT |
    | SISMEMBER SCARD SMEMBERS SMISMEMBER SRANDMEMBER SDIFF SINTER SINTERCARD SUNION SSCAN |
    | HGET HMGET HGETALL HEXISTS HLEN HKEYS HVALS HSTRLEN HRANDFIELD HSCAN HTTL HPTTL |
    | ZSCORE ZMSCORE ZCARD ZCOUNT ZLEXCOUNT ZRANK ZREVRANK ZRANDMEMBER ZSCAN ZDIFF ZINTER ZUNION |
    | ZRANGE ZRANGEBYSCORE ZRANGEBYLEX ZREVRANGE ZREVRANGEBYSCORE ZREVRANGEBYLEX |
    | LLEN LINDEX LRANGE LPOS XLEN XRANGE XREVRANGE XREAD XPENDING XINFO |
    | GEODIST GEOHASH GEOPOS GEOSEARCH BITPOS PFCOUNT EXPIRETIME PEXPIRETIME |
    | KEYS SCAN DBSIZE RANDOMKEY DUMP OBJECT TOUCH PING ECHO INFO ]]
  return string.find(reads, ' ' .. command .. ' ', 1, true) and raw
end
