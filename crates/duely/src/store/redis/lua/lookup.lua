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

-- The open leases that hold packs, read once for all the jobs that a script looks for: those of one
-- job by its serial, and the others in a list.
local alone, shared

local function leases_spanning(due, job_serial)
  if not alone then
    alone, shared = {}, {}
    local all = ask('HGETALL', LEASES)
    for i = 1, #all, 2 do
      local first_due, last_due, first_serial, last_serial = read(LEASE, all[i + 1])
      if last_serial == first_serial + 1 then
        alone[last_serial] = all[i]
      elseif last_serial > 0 then
        shared[#shared + 1] = { all[i], first_due, last_due, first_serial, last_serial }
      end
    end
  end
  local tokens = { alone[job_serial] }
  for _, span in ipairs(shared) do
    local token, first_due, last_due, first_serial, last_serial = unpack(span)
    if first_due <= due and due <= last_due and first_serial <= job_serial and job_serial <= last_serial then
      tokens[#tokens + 1] = token
    end
  end
  return tokens
end

local function file_running(handle, due, job_serial)
  for _, token in ipairs(leases_spanning(due, job_serial)) do
    local lease = load_lease(token)
    local slot = lease and slot_of(lease, handle)
    if slot and lease.marks[slot] == PACKED then
      save(job_at(lease, slot))
      put(RUNNING, handle, pack('>c7I2', token, slot))
      return set_mark(lease, slot, FILED)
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
