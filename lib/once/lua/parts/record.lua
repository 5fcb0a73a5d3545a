-- Between a record's string, which layout.lua describes, and a table of its fields.

-- Gives nothing for a record whose time is up, which the sweeper may not have reached yet.
local function decode_record(key, value)
  if byte(value) ~= RECORD_FORMAT then
    error('the value at ' .. key .. ' is not a record in format ' .. RECORD_FORMAT, 0)
  end
  local _, state, ends, fingerprint, rest = unpack_from(HEAD, value)
  if ends <= now then
    return false
  elseif state == FINISHED then
    return { ends = ends, fingerprint = fingerprint, outcome = string.sub(value, rest) }
  end
  local lease, since, attempt, token, waiters = unpack_from(RUN, value, rest)
  return {
    ends = ends,
    fingerprint = fingerprint,
    lease = lease,
    since = since,
    attempt = attempt,
    token = token,
    waiters = string.sub(value, waiters),
  }
end

local function encode_record(r)
  if r.outcome then
    return pack(WHOLE_RESULT, RECORD_FORMAT, FINISHED, r.ends, r.fingerprint, r.outcome)
  end
  local ends, lease = r.ends, r.lease
  return pack(
    WHOLE_RUN,
    RECORD_FORMAT,
    RUNNING,
    ends,
    r.fingerprint,
    lease,
    r.since,
    r.attempt,
    r.token
  ) .. r.waiters
end
