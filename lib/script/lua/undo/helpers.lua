-- What the handlers of all types share.

--@include ../call/versions.lua
--@include log.lua
--@include expiries.lua

--- Whether `word` is in a list that has a space before and after each of its words.
local function among(word, list)
  return string.find(list, ' ' .. word .. ' ', 1, true)
end

--- The place of a keyword in a command's arguments.
local function placeOf(keyword, args, from)
  for i = from, #args do
    if string.upper(tostring(args[i])) == keyword then
      return i
    end
  end
end

--- A handler that calls `keep` with the command's arguments, and then `run` or the command.
local function after(keep, run)
  run = run or raw
  return function(name, ...)
    keep(...)
    return run(name, ...)
  end
end

local function exists(key)
  return present and present[key] or read('EXISTS', key) == 1
end

--- Call when a command has shown that the key holds a string or a stream.
local function seen(key)
  present = present or {}
  present[key] = true
end

local function refuse(name, why)
  local advice = 'Set rollback: false to run it without that guarantee.'
  error('ERR ' .. name .. ' cannot be rolled back' .. (why or '') .. '. ' .. advice, 0)
end
