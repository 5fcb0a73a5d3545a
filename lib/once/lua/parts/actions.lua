-- What can be done to a record. Each action takes (key, record, terms, token, fingerprint, extra).
-- It gives its reply, and then the new record, or false for none, if it has changed it.
-- Their order, their terms and their replies are mirrored in once.operation.ts.
--@include record.lua

local REUSED, UNKNOWN = -1, -3
local STARTED, BUSY = 1, 2
-- The outcome of a run that never began its work.
local FREED = 'f'
-- How long those who waited for a run can fetch an outcome that its record does not keep.
local HAND_OVER_MS = 30000

-- By process, what it is to be told: the tokens of runs that have ended, and "!" before one of its
-- own whose record has been taken away.
local messages = {}

local function tell(process, text)
  local list = messages[process] or {}
  list[#list + 1] = text
  messages[process] = list
end

local function wake_waiters(record)
  for at = 1, #record.waiters, PROCESS_ID_LENGTH do
    tell(string.sub(record.waiters, at, at + PROCESS_ID_LENGTH - 1), record.token)
  end
end

local function revoke(record)
  tell(string.sub(record.token, -PROCESS_ID_LENGTH), '!' .. record.token)
  wake_waiters(record)
end

local function new_run(terms, token, fingerprint, attempt)
  local lease = now + terms.ms
  return {
    ends = lease + terms.keep,
    fingerprint = fingerprint,
    lease = lease,
    since = now,
    attempt = attempt,
    token = token,
    waiters = '',
  }
end

local function join(record, token)
  local process, reply =
    string.sub(token, -PROCESS_ID_LENGTH), { BUSY, record.lease - now, record.token }
  if string.find(record.waiters, process, 1, true) then
    return reply
  end
  record.waiters = record.waiters .. process
  return reply, record
end

-- `awaited` is the token of the run that the caller has been waiting for, if any.
local function begin(key, record, terms, token, fingerprint, awaited)
  local handed = awaited ~= '' and call('MGET', key .. '#' .. awaited)[1]
  if handed and handed ~= FREED then
    return handed
  end
  local attempt = 1
  if not record then
    -- A run that has left neither a record nor an outcome may have done its work.
    attempt = awaited ~= '' and not handed and 2 or 1
  elseif record.fingerprint ~= fingerprint then
    return REUSED
  elseif record.outcome then
    return record.outcome
  elseif record.token == token then
    return { STARTED, generation, record.attempt }
  elseif record.lease > now then
    return join(record, token)
  else
    attempt = record.attempt + 1
  end
  if pause_left then
    return { PAUSED, pause_left }
  elseif attempt > 1 and not terms.rerun then
    return UNKNOWN
  elseif refusal then
    return refusal
  elseif record then
    revoke(record)
  end
  local reply = attempt == 1 and generation or { STARTED, generation, attempt }
  return reply, new_run(terms, token, fingerprint, attempt)
end

-- The run's own record. Within a generation, a record that is gone was forgotten or taken over. In
-- a later one it may have been lost, and the run puts it back unless another has started since.
local function own(record, terms, token, fingerprint)
  if record and record.token == token then
    return record
  end
  local lost = not record or record.token and record.attempt < terms.attempt
  return lost
    and terms.generation ~= generation
    and new_run(terms, token, fingerprint, terms.attempt)
end

-- A run that was taken for abandoned is alive again from here.
local function renew(_, record, terms, token, fingerprint)
  record = own(record, terms, token, fingerprint)
  if not record then
    return 0
  end
  record.lease = math.max(record.lease, now + terms.ms)
  record.ends = record.lease + terms.keep
  return generation, record
end

local function finish(key, record, terms, token, fingerprint, outcome)
  -- An earlier copy of this operation has run, and its reply was lost.
  if record and record.outcome == outcome then
    return 1
  end
  record = own(record, terms, token, fingerprint)
  if not record then
    return 0
  end
  if record.waiters ~= '' then
    wake_waiters(record)
    if terms.keep < HAND_OVER_MS then
      call('SET', key .. '#' .. token, outcome, 'PX', HAND_OVER_MS)
    end
  end
  if terms.rerun and record.attempt > 1 then
    -- The outcome of the attempt before it is still unknown.
    record.lease, record.attempt, record.waiters = now, record.attempt - 1, ''
    record.token = '-' .. token
    return 1, record
  end
  return 1,
    terms.keep > 0 and { ends = now + terms.keep, fingerprint = fingerprint, outcome = outcome }
end

local function is_abandoned(record)
  return record and record.token and record.lease <= now
end

-- Gives the token of the run that it ends, or else whether there was a record.
local function forget(_, record, _, _, _, only_abandoned)
  if not record or (only_abandoned ~= '' and not is_abandoned(record)) then
    return 0
  elseif record.token then
    revoke(record)
  end
  return record.token or 1, false
end

local function inspect(_, record)
  return is_abandoned(record) and { record.attempt, record.since, record.lease } or 0
end

local ACTIONS = { begin, renew, finish, forget, inspect }
