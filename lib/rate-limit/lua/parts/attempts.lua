-- How much of a count of failures is attempts that are still running. It has a key of its own: a
-- version byte, and for each process its id, its amount, and until when that is believed. What a
-- process does not renew counts as failed from then on.

local ATTEMPT, ATTEMPT_SIZE, ATTEMPT_LEASE_MS = '<ddd', 24, 5000

-- Adds `amount` for `process`, and renews all that it has. Without a process it only reads. Gives the
-- sum over all processes.
function changeAttempts(key, process, amount)
  local stored, value, sum, lapse = values[key] or '', '\1', 0, now + ATTEMPT_LEASE_MS * 1000
  for from = 2, #stored - ATTEMPT_SIZE + 1, ATTEMPT_SIZE do
    local id, own, believedUntil = unpackFrom(ATTEMPT, stored, from)
    if believedUntil > now and id == process then
      amount = amount + own
    elseif believedUntil > now then
      value, sum = value .. pack(ATTEMPT, id, own, math.min(believedUntil, lapse)), sum + own
    end
  end
  if process then
    if amount > 0 then
      value, sum = value .. pack(ATTEMPT, process, amount, lapse), sum + amount
    end
    values[key], writes[key] = value, #value > 1 and ATTEMPT_LEASE_MS or DELETE
  end
  return sum
end
