-- Finding a job by its handle. A plain job is filed when it is found, so that nothing else needs to
-- know about packs.
--
-- Takes from due.lua: HIGH, LOW, MEMBER, GENERATED, pointer, before, put_size, put_pack,
--   unpack_jobs, cutter.
-- Takes from records.lua: load_jobs, load_job, save.
-- Takes from leases.lua: PACKED, FILED, PLACE, load_lease, set_mark, handle_at, packed_job,
--   holder_of.
-- Takes from life.lua: has_expired, bury_expired.
-- Gives: file_slot, unfinished, STEP, bury_all_expired.

-- Cuts a waiting job out of its pack. Returns whether there was one.
local function file_waiting(due, serial)
  for band = HIGH, LOW do
    local member = range(DUE, before(band, due, serial), before(band, min(due + 1, NEVER)), '1')[1]
    if member then
      local _, _, last, count = read(MEMBER, member)
      local earlier = serial - (last - count) - 1
      if earlier >= 0 then
        put(DUE, member, false)
        put_size(member, false)
        local cut = cutter(member)
        if earlier > 0 then
          put_pack(cut(earlier))
        end
        local job = unpack_jobs(cut(1))[1]
        save(job)
        put(DUE, pointer(band, due, job), '0')
        if last > serial then
          put_pack(cut(last - serial))
        end
        return true
      end
    end
  end
  return false
end

local function slot_of(lease, handle)
  if not lease.slots then
    lease.slots = {}
    for slot = 1, #lease.marks do
      lease.slots[handle_at(lease, slot)] = slot
    end
  end
  return lease.slots[handle]
end

local function file_slot(lease, slot)
  local job = packed_job(lease, slot)
  save(job)
  put(RUNNING, job.handle, pack('>c7I2', lease.token, slot))
  set_mark(lease, slot, FILED)
end

local function file_running(handle, due, serial)
  for band = HIGH, LOW do
    local span = range(LEASE_INDEX, before(band, due, serial), before(band, NEVER), '1')[1]
    local lease = span and load_lease(sub(span, PLACE + 1))
    local slot = lease and slot_of(lease, handle)
    if slot and lease.marks[slot] == PACKED then
      return file_slot(lease, slot)
    end
  end
end

local function file_if_plain(handle)
  if byte(handle) ~= GENERATED or load_job(handle) then
    return
  end
  local due, serial = read('>I6I7', handle, 2)
  if serial > queue.last_serial then
    return
  end
  local was_waiting = queue.live > queue.running and file_waiting(due, serial)
  if not was_waiting and queue.running > 0 then
    file_running(handle, due, serial)
  end
end

-- The unfinished job with this handle, with its lease and slot if it is running. Tidying is done in
-- bounded steps, so the job may have expired unnoticed. It then dies here.
local function unfinished(handle)
  file_if_plain(handle)
  local job = load_job(handle)
  if not job then
    return nil
  end
  local lease, slot = holder_of(job)
  if not lease and has_expired(job, now) then
    bury_expired(job)
    return nil
  end
  return job, lease, slot
end

-- The most of each kind that one script tidies, so that it never holds the server for long.
local STEP = 500

-- Buries waiting jobs whose expiry has come.
local function bury_all_expired()
  local handles = ask('ZRANGEBYSCORE', EXPIRIES, '-inf', now, 'LIMIT', '0', STEP)
  load_jobs(handles)
  for _, handle in ipairs(handles) do
    -- A running job stays, and gets its timer back if it is put back.
    put(EXPIRIES, handle, false)
    unfinished(handle)
  end
end
