-- Rebuilds a record that cannot be read from the indexes that name it, so that its job can be
-- claimed and buried like any other. This reads whole sets, as it should never be needed.

local function search(key, matches)
  for from = 0, math.huge, 1000 do
    local members = ask('ZRANGE', key, from, from + 999)
    for _, member in ipairs(members) do
      if matches(member) then
        return member
      end
    end
    if #members < 1000 then
      return nil
    end
  end
end

function mend(job)
  local handle, lease, slot = job.handle, holder_of(job)
  local member = search(DUE, function(it)
    return byte(it, 15) == 0 and pointed_at(it) == handle
  end)
  if lease then
    -- That was its successor, which is lost with the record.
    if member then
      put(DUE, member, false)
    end
    member, job.cancelled = member_at(lease, slot), lease.marks[slot] == CANCELLED and 1 or 0
  elseif not member then
    return false
  end
  local band, time, last, count = read(HEAD, member)
  job.serial = count == 0 and last or read('>I7', handle, 8)
  job.due, job.sent_at = time, min(time, now)
  search(LANES, function(it)
    local key = read('s', it)
    local turn, job_serial, its_band, due = read_lane_member(key, it)
    if job_serial == job.serial then
      job.key, job.holds, job.due, band = key, turn == 0 and 1 or 0, due, its_band
      return true
    end
  end)
  job.priority, job.lapses = max(band, 1), band == SUSPECT and SUSPECT_LAPSES or 0
  local apart = get(PAYLOADS, pack('>I7', job.serial))
  if apart then
    job.payload, job.size = '', #apart
  end
  put(EXPIRIES, handle, false)
  save(job)
  return job
end
