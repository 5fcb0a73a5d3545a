import { LIMITS_LUA } from '../../lib/rate-limit/lua.generated.js';
import { LimitStore } from '../../lib/rate-limit/store/limit-store.js';
import { lua } from '../../lib/redis/batch/batch-script.js';

// The real Lua on a real server, but with the time from ARGV[3], and expiries on that clock too.
const SOURCE = `
local real, clock = redis, tonumber(ARGV[3])
local redis = { pcall = real.pcall }
-- Dragonfly's Lua refuses to write a fraction as an integer, where Redis's truncates it.
local string = setmetatable({ format = function(form, number)
  assert(number % 1 == 0)
  return string.format(form, number)
end }, { __index = string })
function redis.call(command, ...)
  if command ~= 'SET' then return real.call(command, ...) end
  local key, value, option, ms = ...
  if option == 'PX' then real.call('HSET', 'expiry', key, string.format('%.0f', clock + ms * 1000)) end
  return real.call('SET', key, value)
end
for i = 2, #KEYS do
  if tonumber(real.call('HGET', 'expiry', KEYS[i]) or clock) < clock then real.call('DEL', KEYS[i]) end
end
${LIMITS_LUA.replace('pcall(decide, values, now)', 'pcall(decide, values, clock)')}`;

/** The virtual clock's microseconds for a date. */
export const microsAt = (date) => Date.parse(date) * 1000;

/** Makes the app's limits run at `clock.micros`. */
export function useVirtualClock(app) {
  const clock = { micros: 1_800_000_000_000_000 };
  const { script } = app.get(LimitStore);
  const encode = script.encode.bind(script);
  script.lua = lua(SOURCE);
  script.encode = (operations, keys, args, slot) => {
    encode(operations, keys, args, slot);
    args.push(clock.micros);
  };
  return clock;
}
