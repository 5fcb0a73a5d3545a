-- One call's result, in a form that survives both the receipt and the protocol. Read by result.ts.
--
--   a number, a string or false    the reply itself
--   { TABLE, items... }            a table, depth first; { n } opens a list of n values
--   { LIST, items... }             a list of only numbers and strings. No runOnce record has one
--   { FAILED, reason, line, why }  `why` is there only if the rollback failed too
--   { REPLAYED, result }           runOnce had seen the id
--   { MISMATCH }                   runOnce had seen the id with other arguments
--   { NO_RECORD, stamp }           runOnce had not seen the id, and may make no record
--   { REPORT, result, microseconds, calls, lines }
--                                  a batch's first result, if the batch was slow or has logged
--
-- Tables are flattened because cmsgpack silently cuts off whatever is over 16 levels deep.

local TABLE, FAILED, REPLAYED, MISMATCH, REPORT, NO_RECORD, LIST = 0, 1, 2, 3, 4, 5, 6

--- Whether some result has a string of this size: see bulk.lua.
local BULK_SIZE = 2048
local bulky = false

--- Follows Redis's own conversion of a Lua value to a reply.
local function flatten(value, out, protocol, depth)
  local kind, item = type(value), false
  if kind == 'number' or kind == 'string' then
    item, bulky = value, bulky or kind == 'string' and #value >= BULK_SIZE
  elseif kind == 'boolean' then
    item = value and 1 or protocol == 3 and 0
  elseif kind == 'table' then
    if depth > 3000 then
      error('the reply is nested too deeply, or contains itself', 0)
    end
    local verbatim, map, set = rawget(value, 'verbatim_string'), rawget(value, 'map'), nil
    if type(rawget(value, 'err')) == 'string' then
      item = { err = value.err }
    elseif type(rawget(value, 'ok')) == 'string' then
      item = string.gsub(value.ok, '[\r\n]', ' ')
    elseif type(rawget(value, 'double')) == 'number' then
      item = { double = value.double }
    elseif type(rawget(value, 'big_number')) == 'string' then
      item = value.big_number
    elseif type(verbatim) == 'table' and type(verbatim.string) == 'string' then
      item = verbatim.string
    else
      local opening, count = {}, 0
      out[#out + 1], set = opening, rawget(value, 'set')
      if type(map) == 'table' then
        for field, entry in pairs(map) do
          flatten(field, out, protocol, depth + 1)
          flatten(entry, out, protocol, depth + 1)
          count = count + 2
        end
      elseif type(set) == 'table' then
        for member in pairs(set) do
          flatten(member, out, protocol, depth + 1)
          count = count + 1
        end
      else
        for i, entry in ipairs(value) do
          flatten(entry, out, protocol, depth + 1)
          count = i
        end
      end
      opening[1] = count
      return
    end
  end
  out[#out + 1] = item
end

local function resultOf(value, protocol)
  if type(value) == 'string' then
    bulky = bulky or #value >= BULK_SIZE
    return value
  elseif type(value) == 'table' and not ONCE then
    local count = 0
    for index, item in next, value do
      local kind = type(item)
      count = index == count + 1 and (kind == 'string' or kind == 'number') and index
      if not count then
        break
      end
      bulky = bulky or kind == 'string' and #item >= BULK_SIZE
    end
    if count and count <= 1000 then
      return { LIST, unpack(value) }
    end
  end
  local out = { TABLE }
  flatten(value, out, protocol, 1)
  if type(value) == 'table' then
    return out
  end
  return out[2]
end

--- An xpcall handler. Scripts have no `debug`, but `error` tells the line of any stack level.
local function failureOf(raised)
  local reason = type(raised) == 'table' and rawget(raised, 'err') or raised
  if type(reason) ~= 'string' and type(reason) ~= 'number' then
    reason = 'the script raised a ' .. type(reason) .. ' value'
  end
  for level = 3, 30 do
    local _, place = pcall(error, '', level)
    local line = tonumber(string.match(place, '^user_script:(%d+)') or '')
    if line and line <= LINES then
      return { FAILED, tostring(reason), line }
    end
  end
  return { FAILED, tostring(reason), 0 }
end
