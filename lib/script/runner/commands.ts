import { HANDLERS_LUA } from '../lua.generated.js';

/** Commands that change nothing. The server is asked about those that are not here. */
export const READS: ReadonlySet<string> = new Set(
  `GET MGET STRLEN GETRANGE SUBSTR LCS GETBIT BITCOUNT BITPOS BITFIELD_RO PFCOUNT
  SISMEMBER SCARD SMEMBERS SMISMEMBER SRANDMEMBER SDIFF SINTER SINTERCARD SUNION SSCAN
  HGET HMGET HGETALL HEXISTS HLEN HKEYS HVALS HSTRLEN HRANDFIELD HSCAN
  HTTL HPTTL HEXPIRETIME HPEXPIRETIME
  ZSCORE ZMSCORE ZCARD ZCOUNT ZLEXCOUNT ZRANK ZREVRANK ZRANDMEMBER ZSCAN ZDIFF ZINTER ZINTERCARD ZUNION
  ZRANGE ZRANGEBYSCORE ZRANGEBYLEX ZREVRANGE ZREVRANGEBYSCORE ZREVRANGEBYLEX
  LLEN LINDEX LRANGE LPOS XLEN XRANGE XREVRANGE XREAD XPENDING XINFO JSON.GET JSON.MGET
  GEODIST GEOHASH GEOPOS GEOSEARCH GEORADIUS_RO GEORADIUSBYMEMBER_RO SORT_RO
  EXISTS TYPE TTL PTTL EXPIRETIME PEXPIRETIME KEYS SCAN DBSIZE RANDOMKEY DUMP OBJECT TOUCH
  TIME PING ECHO INFO PUBSUB`.split(/\s+/),
);

/** They change no data, but must not run twice. */
export const MESSAGES: ReadonlySet<string> = new Set(['PUBLISH', 'SPUBLISH']);

const DECLARATION = /^handlers\.(\w+) = (.+)$/gm;

/** The Lua expression for each command's handler: see `lua/handlers.lua`. */
export const HANDLERS: ReadonlyMap<string, string> = new Map(
  Array.from(HANDLERS_LUA.matchAll(DECLARATION), ([, command, handler]) => [command!, handler!]),
);

/** The functions that those expressions use. */
export const HANDLER_PARTS_LUA: string = HANDLERS_LUA.replace(DECLARATION, '').replace(
  /\n+/g,
  '\n',
);
