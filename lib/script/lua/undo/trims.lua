-- An entry that has left a stream cannot be put back, so a trim waits until the call has succeeded.
-- If the script looks at the stream before that, it must see it trimmed: only then is the stream
-- saved whole. `trims` has, for each stream, the trim that it is owed:
--
--   sign, threshold, limit  as in XTRIM. `maxLength` is the threshold of a MAXLEN, as a number
--   times                   how many commands have asked for it
--   added                   the entries added since the last of them, by which it must spare more

--@include whole-keys.lua

--- Makes the trim that a stream is owed, or all of them, in a way that can be undone.
local function settleTrims(only)
  for key, trim in pairs(trims) do
    local due = key == (only or key)
    if due and trim.maxLength and read('XLEN', key) <= trim.maxLength + trim.added then
      trims[key] = nil
    elseif due then
      keepKey(key)
    end
  end
end

--- For a command that can tell what a stream holds, or that moves it.
local function seeingTrims(handler)
  if TRIMS then
    return function(name, ...)
      if trims then
        for _, argument in ipairs({ ... }) do
          if trims[nameOf(argument)] then
            settleTrims(nameOf(argument))
          end
        end
      end
      return handler(name, ...)
    end
  end
  return handler
end

local function countOf(word)
  if type(word) == 'string' then
    return (word == '0' or #word < 14 and string.find(word, '^[1-9]%d*$')) and word + 0
  end
  return type(word) == 'number' and word >= 0 and word < 1e13 and word % 1 == 0 and word
end

local function isId(word)
  local ms, sequence = string.match(tostring(word), '^(%d+)%-(%d+)$')
  return ms and #ms < 20 and #sequence < 20
end

--- Gives the trim that these words start with and how many it takes up, if Redis is sure to accept it.
local function parseTrim(strategy, sign, threshold, keyword, limit)
  strategy = string.upper(tostring(strategy))
  local words = 3
  if sign ~= '~' and sign ~= '=' then
    sign, threshold, words = '=', sign, 2
  end
  local count = countOf(threshold)
  if sign == '~' and keyword ~= '*' and string.upper(tostring(keyword)) == 'LIMIT' then
    words = countOf(limit) and 5
  else
    limit = nil
  end
  if
    words and (strategy == 'MAXLEN' and count or strategy == 'MINID' and (count or isId(threshold)))
  then
    local maxLength = strategy == 'MAXLEN' and count
    return {
      sign = sign,
      threshold = threshold,
      limit = limit,
      maxLength = maxLength,
      times = 1,
      added = 0,
    },
      words
  end
end

local function isSameTrim(a, b)
  return a.sign == b.sign
    and a.limit == b.limit
    and a.maxLength == b.maxLength
    and (a.maxLength or a.threshold == b.threshold)
end

--- The stream must be owed no other trim than this one.
local function deferTrim(key, trim)
  trims = trims or {}
  trim.times = trims[key] and trims[key].times + 1 or 1
  trims[key] = trim
end
