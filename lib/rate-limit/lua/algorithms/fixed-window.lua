-- A window opens with the first charge, at `since`, and all that it counted is freed at its end.

itemSize = nil

function advance()
  if since + window <= now then
    used = 0
  end
end

function freeAt()
  return since + window
end

function charge() end

function refund(amount)
  return amount
end
