-- Rebuilds a record that cannot be read from the indexes that name it, so that its job can be
-- claimed and buried like any other. This reads whole sets, as it should never be needed.
--
-- Takes from due.lua: SUSPECT, HIGH, MEMBER, COUNT, pointed_at.
-- Takes from records.lua: BY_DUE, HOLDING, SUSPECT_LAPSES, repair, save.
-- Takes from lanes.lua: read_lane_member.
-- Takes from leases.lua: CANCELLED, member_at, holder_of.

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

function repair.mend(job) -- luacheck: ignore 122
  local handle = job.handle
  local lease, slot = holder_of(job)
  local member = search(DUE, function(it)
    return byte(it, COUNT) == 0 and pointed_at(it) == handle
  end)
  if lease then
    -- That was its successor, which is lost with the record.
    if member then
      put(DUE, member, false)
    end
    member = member_at(lease, slot)
    job.cancelled = lease.marks[slot] == CANCELLED and 1 or 0
  elseif not member then
    return false
  end
  local band, time, last, count = read(MEMBER, member)
  job.rank = count == 0 and last or read('>I7', handle, 8)
  job.serial = job.rank
  job.due = time
  job.sent_at = min(time, now)
  search(LANES, function(it)
    local key = read('s', it)
    local turn, rank, its_band, due = read_lane_member(key, it)
    if rank == job.rank then
      job.key = key
      job.standing = turn == 0 and HOLDING or BY_DUE
      job.due = due
      band = its_band
      return true
    end
  end)
  job.priority = max(band, HIGH)
  job.lapses = band == SUSPECT and SUSPECT_LAPSES or 0
  local apart = get(PAYLOADS, pack('>I7', job.serial))
  if apart then
    job.payload = ''
    job.size = #apart
  end
  put(EXPIRIES, handle, false)
  save(job)
  return job
end
