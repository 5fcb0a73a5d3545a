-- Commands that have no handler of their own.

--@include trims.lua

--- Whether the server flags a command as a write; nil if it has no COMMAND, or denies it.
local function isWrite(command, subcommand)
  local ok, infos = pcall(read, 'COMMAND', 'INFO', command, command .. '|' .. tostring(subcommand))
  if not ok then
    return nil
  end
  for _, info in ipairs(infos) do
    for _, flag in ipairs(info and info[3] or {}) do
      if flag.ok == 'write' then
        return true
      end
    end
  end
  return false
end

--- Without COMMAND: the arguments that the call has declared as keys. Redis's writes that have no
--- handler here name one key, and name it first. For any other there are none.
local function declaredKeys(command, args)
  local declared, found = {}, {}
  for _, key in ipairs(KEYS) do
    declared[key] = true
  end
  if declared[args[1] or false] and not string.find(command, 'MSET') then
    for _, argument in ipairs(args) do
      found[#found + 1] = declared[argument] and argument or nil
    end
  end
  return found
end

--- Asks the server about a command that this script does not know.
local function otherCommand(command)
  return seeingTrims(function(name, ...)
    local write = isWrite(command, (...))
    if write == false then
      return raw(name, ...)
    elseif READ_ONLY then
      error('ERR Write commands are not allowed from read-only scripts.', 0)
    end
    -- These reach past the keys that they name, as a module's command may.
    local module = string.match(command, '^(.*)%.')
    if among(command, ' MOVE MIGRATE ') or module and module ~= 'JSON' then
      refuse(command)
    end
    local ok, keys = pcall(read, 'COMMAND', 'GETKEYS', name, ...)
    if write == nil then
      ok, keys = true, declaredKeys(command, { ... })
    end
    if not ok or #keys == 0 then
      local why = write and 'it names no keys or has wrong arguments'
        or 'the server has no COMMAND, and it does not start with a key from KEYS'
      refuse(command, ', because ' .. why)
    end
    for _, key in ipairs(keys) do
      keepKey(key)
    end
    return raw(name, ...)
  end)
end

handlers.other = otherCommand
