import fc from 'fast-check';

/** 2100-01-01. Expiries are absolute, so that two runs give the same data. */
const FAR = 4_102_444_800;

const pick = fc.constantFrom;
const text = (arbitrary) => arbitrary.map(String);
/** Mostly keys of the command's own type, and sometimes any key. */
const keyOf = (type) =>
  fc.oneof({ weight: 9, arbitrary: pick(`${type}1`, `${type}2`) }, fc.constantFrom(...KEYS));

/** Counter, string, hash, list, set, sorted set, stream and HyperLogLog. */
export const TYPES = ['n', 's', 'h', 'l', 'e', 'z', 'x', 'p'];
const KEYS = TYPES.flatMap((k) => [`${k}1`, `${k}2`]);

const HOLES = {
  ...Object.fromEntries(TYPES.map((type) => [type, keyOf(type)])),
  key: pick(...KEYS),
  v: pick('a', 'b', 'c', 'd', '', '7'),
  int: pick('0', '1', '-1', '5', '-9223372036854775808', '9223372036854775807'),
  i: text(fc.integer({ min: -4, max: 4 })),
  count: text(fc.integer({ min: 0, max: 4 })),
  some: text(fc.integer({ min: 1, max: 4 })),
  bit: text(fc.integer({ min: 0, max: 70 })),
  score: pick('0', '1', '2.5', '0.1', '-inf', '1e300', '0.30000000000000004'),
  at: pick(`${FAR}`, `${FAR + 5}`, '1'),
  ms: pick(`${FAR}123`, `${FAR}999`, '1'),
  side: pick('LEFT', 'right'),
  id: pick('1-1', '2-0', '3-0', '5-0', '7-0', '8-0', '9-0', '9-1', '10-0'),
};

/** At least one line for each write that has a handler, and for those that take the general path. */
// prettier-ignore
export const WRITES = [
  'INCR $n', 'DECR $n', 'INCRBY $n $int', 'DECRBY $n $int', 'INCRBYFLOAT $n 0.25', 'GET $n',
  'SET $n $int', 'SET $key $v', 'SET $s $v NX', 'SET $s $v xx keepttl', 'SET $s $v PXAT $ms', 'SET $s $v GET',
  'SETNX $key $v', 'GETSET $s $v', 'GETDEL $n', 'GETEX $s EXAT $at', 'GETEX $s PERSIST',
  'MSET $key $v $s $v', 'MSETNX $s $v $n $v', 'APPEND $s $v', 'APPEND $n 1', 'SETRANGE $s $count $v',
  'SETBIT $s $bit 1', 'BITFIELD $s SET u8 $bit 200 OVERFLOW SAT INCRBY i13 #2 $i GET u4 0',
  'BITOP XOR $key $s $n', 'PFADD $p $v', 'PFMERGE $p $p',
  'DEL $key $key', 'DEL $n', 'UNLINK $key', 'EXPIREAT $key $at', 'PEXPIREAT $key $ms', 'EXPIRE $key 0',
  'PEXPIRE $key -1', 'PERSIST $key', 'RENAME $key $key', 'RENAME $e $e', 'RENAMENX $key $key',
  'COPY $key $key', 'COPY $key $key REPLACE', 'SORT $l ALPHA STORE $key',
  'HSET $h $v $v', 'HSET $h $v $v $v $int', 'HMSET $h $v $v', 'HSETNX $h $v $v', 'HDEL $h $v $v $v',
  'HINCRBY $h $v $i', 'HINCRBYFLOAT $h $v 0.5', 'HPEXPIREAT $h $ms FIELDS 2 $v $v',
  'HEXPIREAT $h $at FIELDS 1 $v', 'HEXPIRE $h 0 FIELDS 1 $v', 'HPEXPIRE $h 0 FIELDS 1 $v',
  'HPERSIST $h FIELDS 1 $v', 'HGETDEL $h FIELDS 2 $v $v', 'HGETEX $h PXAT $ms FIELDS 1 $v',
  'HSETEX $h PXAT $ms FIELDS 2 $v $v $v $v',
  'LPUSH $l $v $v', 'RPUSH $l $v', 'LPUSHX $l $v', 'RPUSHX $l $v $v', 'LPOP $l', 'RPOP $l', 'LPOP $l $some',
  'RPOP $l $some', 'LSET $l $i $v', 'LTRIM $l $i $i', 'LREM $l $i $v', 'LINSERT $l BEFORE $v $v',
  'LINSERT $l after $v $v', 'LMOVE $l $l $side $side', 'RPOPLPUSH $l $l', 'BLMOVE $l $l $side $side 0',
  'BRPOPLPUSH $l $l 0', 'BLPOP $l $l 0', 'BRPOP $l 0', 'LMPOP 2 $l $l $side COUNT $some', 'BLMPOP 0 1 $l $side',
  'SADD $e $v', 'SADD $e $v $v $v', 'SREM $e $v', 'SREM $e $v $v $v', 'SMOVE $e $e $v',
  'SUNIONSTORE $key $e $e', 'SINTERSTORE $e $e $e', 'SDIFFSTORE $e $e $e',
  'ZADD $z $score $v', 'ZADD $z GT ch $score $v $score $v', 'ZADD $z XX INCR 1 $v', 'ZINCRBY $z $score $v',
  'ZREM $z $v $v $v', 'ZPOPMIN $z', 'ZPOPMAX $z $some', 'BZPOPMIN $z $z 0', 'BZPOPMAX $z 0',
  'ZMPOP 2 $z $z MIN COUNT $some', 'BZMPOP 0 1 $z MAX', 'ZREMRANGEBYSCORE $z $score $score',
  'ZREMRANGEBYRANK $z $i $i', 'ZREMRANGEBYLEX $z [a (c', 'ZUNIONSTORE $key 2 $z $z', 'ZINTERSTORE $z 2 $z $z',
  'ZDIFFSTORE $z 2 $z $z', 'ZRANGESTORE $z $z $i $i', 'GEOADD $z CH 13.4 52.5 $v 2.3 48.8 $v',
  'GEORADIUS $z 13 52 5000 km STORE $key', 'GEORADIUSBYMEMBER $z $v 5000 km STOREDIST $key',
  'GEOSEARCHSTORE $key $z FROMLONLAT 13 52 BYRADIUS 5000 km',
  'XADD $x $id f $v', 'XADD $x NOMKSTREAM $id f $v', 'XADD $x MAXLEN $count $id f $v', 'XADD $x MAXLEN = 2 $id f $v',
  'XADD $x MINID $id $id f $v', 'XADD $x MAXLEN x $id f $v', 'XLEN $x', 'XRANGE $x - +', 'XDEL $x $id',
  'XTRIM $x MAXLEN $count', 'XTRIM $x MAXLEN ~ $count', 'XTRIM $x minid $id', 'XTRIM $x MAXLEN = 1 x',
  'XSETID $x 20-0', 'XGROUP CREATE $x g 0 MKSTREAM', 'XGROUP DESTROY $x g',
  'XREADGROUP GROUP g me COUNT 1 STREAMS $x >', 'XACK $x g $id', 'XCLAIM $x g you 0 $id JUSTID',
  'XAUTOCLAIM $x g you 0 0 JUSTID',
  'DELEX $s IFEQ $v', 'DELIFEQ $s $v', 'MSETEX 2 $s $v $key $v PXAT $ms', 'INCREX $n',
  'XDELEX $x IDS 1 $id', 'XACKDEL $x g IDS 1 $id', 'ARSET $key $count $v',
];

/** Writes whose outcome differs from run to run. */
// prettier-ignore
export const UNREPEATABLE = [
  'SPOP $e', 'SPOP $e $count', 'SETEX $s 100 $v', 'PSETEX $key 100000 $v', 'EXPIRE $key 100',
  'PEXPIRE $key 100000', 'XADD $x * f $v', 'XADD $x MAXLEN ~ 1 LIMIT 5 * f $v',
];

// prettier-ignore
const SEEDS = [
  'SET n1 0', 'SET n2 10', 'SET s1 hello', 'SET s2 a', 'HSET h1 a 1 b 2 c x', 'HSET h2 a 5', 'RPUSH l1 a b a c a d',
  'RPUSH l2 a', 'SADD e1 a b c', 'SADD e2 a', 'ZADD z1 0.1 a 2 b 2.5 c', 'ZADD z2 1 a 1 b', 'XADD x1 1-1 f a',
  'XADD x1 2-0 f b', 'XADD x1 3-0 f c', 'XGROUP CREATE x1 g 0', 'XREADGROUP GROUP g me COUNT 2 STREAMS x1 >',
  'XADD x2 1-1 f a', 'PFADD p1 a', `HPEXPIREAT h1 ${FAR}777 FIELDS 1 a`,
  ...KEYS.map((key, i) => `PEXPIREAT ${key} ${FAR}${100 + i}`),
].map((line) => line.split(' '));

export const commandOf = (line: string) =>
  fc.tuple(...line.split(' ').map((word) => (word[0] === '$' ? HOLES[word.slice(1)] : pick(word))));

/** Commands that make a keyspace, in which most of the keys exist and most of those expire. */
export const seeds = fc
  .array(fc.nat(4), { minLength: SEEDS.length, maxLength: SEEDS.length })
  .map((dice) => SEEDS.filter((_, i) => dice[i] > 0));

/** Runs the commands in ARGV[1], in RESP ARGV[2], and then fails if ARGV[3] says how. */
export const INTERPRETER = `
  local function shown(value)
    if type(value) ~= 'table' then return value or 'nothing' end
    if value.err then return 'error' end
    local copy = {}
    for k, v in pairs(value) do copy[#copy + 1] = { k, shown(v) } end
    table.sort(copy, function(a, b) return tostring(a[1]) < tostring(b[1]) end)
    return copy
  end
  redis.setresp(tonumber(ARGV[2]))
  local replies = {}
  for i, command in ipairs(cjson.decode(ARGV[1])) do replies[i] = shown(redis.pcall(unpack(command))) end
  if ARGV[3] == 'raise' then error('undo') elseif ARGV[3] == 'return' then return { err = 'undo' } end
  return replies`;

/**
 * The same commands as a script that names each one. A step's manner is how its reply is used. The
 * script fails at the first command that does, or else as `ending` says.
 */
export function spelledOut(steps: [string[], string][], ending: string): string {
  const lines = steps.map(([command, manner], i) => {
    const call = `call(${command.map((word) => `'${word}'`).join(', ')})`;
    if (i === steps.length - 1 && ending === 'last') return `return redis.${call}`;
    if (manner === 'unread') return `redis.${call}`;
    return `replies[${i + 1}] = ${manner === 'alias' ? `r${call}` : `redis.${call}`}`;
  });
  const end = { raise: `error('undo')`, succeed: 'return replies', last: '' }[ending];
  return `local rcall = redis.call local replies = { ${'0, '.repeat(steps.length)} }\n${lines.join('\n')}\n${end}`;
}

/** Each of the test's keys, with its type, contents and expiry. */
export const SNAPSHOT = `
  local function expiry(key)
    local at = redis.pcall('PEXPIRETIME', key)
    while type(at) == 'table' do
      local before, left, after = redis.call('TIME'), redis.call('PTTL', key), redis.call('TIME')
      local ms = math.floor(before[2] / 1000)
      if ms == math.floor(after[2] / 1000) then at = left < 0 and left or before[1] * 1000 + ms + left end
    end
    return at
  end
  local readers = {
    string = function(key) return redis.call('GET', key) end,
    list = function(key) return redis.call('LRANGE', key, 0, -1) end,
    zset = function(key) return redis.call('ZRANGE', key, 0, -1, 'WITHSCORES') end,
    set = function(key) return redis.call('SORT', key, 'ALPHA') end,
    hash = function(key)
      local fields = redis.call('HKEYS', key)
      table.sort(fields)
      for i, field in ipairs(fields) do
        local at = redis.pcall('HPEXPIRETIME', key, 'FIELDS', 1, field)
        fields[i] = { field, redis.call('HGET', key, field), at[1] }
      end
      return fields
    end,
    stream = function(key)
      local groups = redis.call('XINFO', 'GROUPS', key)
      for i, group in ipairs(groups) do groups[i] = { group[2], group[8], redis.call('XPENDING', key, group[2]) } end
      return { redis.call('XRANGE', key, '-', '+'), groups }
    end,
  }
  local keys, out = redis.call('KEYS', '*'), {}
  table.sort(keys)
  for _, key in ipairs(keys) do
    local own = string.find(key, 'receipt:.*:%d+$') or key == 'interlock:clock' or key == 'interlock:generation'
    if not own or string.find(key, 'undo') then
      local kind = redis.call('TYPE', key).ok
      out[#out + 1] = { key, kind, expiry(key), readers[kind] and readers[kind](key) or redis.call('DUMP', key) }
    end
  end
  return out`;

/** Buffers as text that keeps every byte, so that a difference is readable. */
export const readable = (value) =>
  Array.isArray(value) ? value.map(readable) : (value?.latin1Slice?.() ?? value);
