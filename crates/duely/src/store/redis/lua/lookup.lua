-- Finding a job by its handle. A plain job is filed when it is found, so that nothing else needs
-- to know about packs.

local function file_waiting(due, job_serial)
  for band = 1, LOW do
    local member = ask('ZRANGEBYLEX', DUE, before(band, due, job_serial), before(band, min(due + 1, NEVER)), 'LIMIT', '0', '1')[1]
    if member then
      local _, _, last, count = read(HEAD, member)
      if job_serial > last - count then
        put(DUE, member, false)
        put_size(member, false)
        local cut, earlier, later = cutter(member), job_serial - (last - count) - 1, last - job_serial
        if earlier > 0 then
          put_pack(cut(earlier))
        end
        local job = unpack_jobs(cut(1))[1]
        save(job)
        put(DUE, pointer(band, due, job), '0')
        if later > 0 then
          put_pack(cut(later))
        end
        return true
      end
    end
  end
end

local all_leases

local function file_running(handle, due, job_serial)
  all_leases = all_leases or ask('HGETALL', LEASES)
  for i = 1, #all_leases, 2 do
    local first_due, last_due, first_serial, last_serial = read('>I6I6I7I7', all_leases[i + 1])
    local spans = first_due <= due and due <= last_due and first_serial <= job_serial and job_serial <= last_serial
    local lease = spans and load_lease(all_leases[i])
    for slot, mark in ipairs(lease and lease.marks or {}) do
      if mark == PACKED and handle_at(lease, slot) == handle then
        save(job_at(lease, slot))
        put(RUNNING, handle, pack('>c7I2', lease.token, slot))
        return set_mark(lease, slot, FILED)
      end
    end
  end
end

-- The unfinished job with this handle, with its lease and slot if it is running.
local function find(handle)
  if not load_job(handle) and handle:byte(1) == 255 then
    local due, job_serial = read('>I6I7', handle, 2)
    if job_serial <= serial and not file_waiting(due, job_serial) then
      file_running(handle, due, job_serial)
    end
  end
  local job = jobs[handle]
  if not job then
    return nil
  end
  local lease, slot = holder_of(job)
  if not lease and job.expires > 0 and job.expires <= now then
    delist(job)
    return bury_expired(job)
  end
  return job, lease, slot
end
