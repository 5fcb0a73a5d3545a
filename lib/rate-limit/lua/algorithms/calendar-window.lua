-- All that a window counted is freed at its end, `part`, which is a boundary of a calendar.

itemSize = nil

function advance()
  if part <= now then
    used = 0
  end
end

function freeAt()
  return part
end

function charge()
  if used == 0 then
    part = windowEnd
  end
end

function refund(amount)
  return amount
end
