-- One call of the user's script, all or nothing.

--@include result.lua
--@include sandbox.lua
--@include once.lua
--@include ../undo/roll-back.lua

--- Undoes a call, and adds to its `failure` why that was not possible.
local function abort(failure)
  if TRIMS then
    trims = nil
  end
  if DYNAMIC then
    if resetSession then
      resetSession()
    end
  end
  if UNDOES then
    failure[4] = top > 0 and rollBack() or nil
    whole = nil
    if parked then
      dropParked()
    end
  end
  return failure
end

--- Gives the call's result. If it raises an error, the caller must `abort`.
local function attempt(keys, args, now)
  local record, keepMs, fingerprint
  if ONCE then
    record, keepMs, fingerprint = table.remove(keys), table.remove(args), table.remove(args)
    local known = recall(record, fingerprint, now)
    if known then
      return known
    end
  end
  local result = body(keys, args, sandbox, sandbox)
  if strayed then
    error('the slot is moving', 0)
  elseif type(result) ~= 'number' then
    if type(result) == 'table' and type(rawget(result, 'err')) == 'string' then
      return abort({ FAILED, result.err, 0 })
    end
    result = resultOf(result, DYNAMIC and protocol)
  end
  if DYNAMIC then
    if resetSession then
      resetSession()
    end
  end
  if ONCE then
    remember(record, fingerprint, result, now, keepMs)
  end
  if TRIMS then
    if trims then
      for key in pairs(trims) do
        finishTrim(key)
      end
      trims = nil
    end
  end
  if UNDOES then
    top, whole = 0, nil
    if parked then
      dropParked()
    end
    -- That write had no handler, and may have removed a key.
    if ENDS_IN_WRITE then
      present = nil
    end
  end
  return result
end
