-- Finds the handler of a command. All of this text runs for every batch, so there are no tables of
-- commands: a handler is made when a batch first needs it.

--@include keys.lua
--@include strings.lua
--@include hashes.lua
--@include lists.lua
--@include sets.lua
--@include sorted-sets.lua
--@include streams.lua

local function isRead(command)
  -- stylua: ignore
  return among(command, ' SISMEMBER EXISTS HGET HMGET HGETALL HEXISTS MGET TIME TTL PTTL TYPE PUBLISH SPUBLISH ')
    or among(command, ' SCARD SMEMBERS SMISMEMBER SRANDMEMBER SDIFF SINTER SINTERCARD SUNION SSCAN ')
    or among(command, ' ZSCORE ZMSCORE ZCARD ZCOUNT ZLEXCOUNT ZRANK ZREVRANK ZRANDMEMBER ZSCAN ZDIFF ZINTER ZUNION ')
    or among(command, ' ZRANGE ZRANGEBYSCORE ZRANGEBYLEX ZREVRANGE ZREVRANGEBYSCORE ZREVRANGEBYLEX ')
    or among(command, ' LLEN LINDEX LRANGE LPOS HLEN HKEYS HVALS HSTRLEN HRANDFIELD HSCAN HTTL HPTTL ')
    or among(command, ' XLEN XRANGE XREVRANGE XREAD XPENDING XINFO GEODIST GEOHASH GEOPOS GEOSEARCH ')
    or among(command, ' STRLEN GETRANGE GETBIT BITCOUNT BITPOS PFCOUNT EXPIRETIME PEXPIRETIME ')
    or among(command, ' KEYS SCAN DBSIZE RANDOMKEY DUMP OBJECT TOUCH PING ECHO INFO ')
end

--- Asks the server about a command that this script does not know.
local function otherCommand(command)
  local function isWrite(subcommand)
    local full = command .. '|' .. tostring(subcommand)
    for _, info in ipairs(read('COMMAND', 'INFO', command, full)) do
      for _, flag in ipairs(info and info[3] or {}) do
        if flag.ok == 'write' then
          return true
        end
      end
    end
  end
  return function(name, ...)
    if isWrite((...)) then
      if READ_ONLY then
        error('ERR Write commands are not allowed from read-only scripts.', 0)
      end
      -- These reach past the keys that they name, as a module's command may.
      local module = string.match(command, '^(.*)%.')
      if among(command, ' MOVE MIGRATE ') or module and module ~= 'JSON' then
        refuse(command)
      end
      local ok, keys = pcall(read, 'COMMAND', 'GETKEYS', name, ...)
      if not ok or #keys == 0 then
        refuse(command, ', because it names no keys or has wrong arguments')
      end
      for _, key in ipairs(keys) do
        keepKey(key)
      end
    end
    return raw(name, ...)
  end
end

local function undoable(command)
  if READ_ONLY then
    return (command == 'GET' or isRead(command)) and raw or otherCommand(command)
  end
  local initial = string.sub(command, 1, 1)
  return initial == 'S' and setCommand(command)
    or stringCommand(command)
    or isRead(command) and raw
    or initial == 'H' and hashCommand(command)
    or initial == 'X' and streamCommand(command)
    or keyCommand(command)
    or listCommand(command)
    or sortedSetCommand(command)
    or otherCommand(command)
end
