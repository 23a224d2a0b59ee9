-- Filed jobs: a record in JOBS under the job's handle. Scripts rewrite records, so a large payload
-- lies apart in PAYLOADS.

local RECORD, INLINE = '>I7I6I6I6BBBI4BI4I2c0I2c0I4c0I4c0', 2048
local WHOLE_RECORD = RECORD .. 'c0'
local MAX_ERRORS, SUSPECT_LAPSES, MAX_LAPSES = 10, 2, 5

-- By handle, as this script has left them. `false` means that there is none.
local jobs = {}

-- In mend.lua.
local mend

-- A record that cannot be read gives a job with no serial, whose payload is what was there.
local function decode(handle, record, from)
  local whole, job_serial, due, sent_at, expires, priority, holds, cancelled, attempts, lapses, size,
    key, errors, successor, headers, at = pcall(read, RECORD, record, from or 1)
  if not whole then
    local remains = sub(record, 1, INLINE)
    return decode(handle, pack(WHOLE_RECORD, 0, 0, 0, 0, 2, 0, 0, 0, 0, #remains, 0, '', 0, '', 0, '', #DAMAGED, DAMAGED, remains))
  end
  return {
    handle = handle, serial = job_serial, due = due, sent_at = sent_at, expires = expires,
    priority = priority, holds = holds, cancelled = cancelled, attempts = attempts, lapses = lapses,
    size = size, key = key, errors = errors, successor = successor, headers = headers,
    payload = sub(record, at),
  }
end

local function encode(job)
  return pack(WHOLE_RECORD, job.serial, job.due, job.sent_at, job.expires, job.priority,
    job.holds, job.cancelled, job.attempts, job.lapses, job.size, #job.key, job.key, #job.errors,
    job.errors, #job.successor, job.successor, #job.headers, job.headers, job.payload)
end

local function decode_filed(handle, record)
  local job = decode(handle, record)
  return job.serial > 0 and job or mend(job)
end

local function load_jobs(handles)
  local records = get_all(JOBS, handles)
  for i = 1, #handles do
    local handle, record = handles[i], records[i]
    if jobs[handle] == nil then
      jobs[handle] = record and decode_filed(handle, record)
    end
  end
end

local function load_job(handle)
  if jobs[handle] == nil then
    local record = get(JOBS, handle)
    jobs[handle] = record and decode_filed(handle, record)
  end
  return jobs[handle]
end

local function save(job)
  jobs[job.handle] = job
  put(JOBS, job.handle, encode(job))
end

local function set_payload_apart(job)
  if job.size > INLINE then
    put(PAYLOADS, pack('>I7', job.serial), job.payload)
    job.payload = ''
  end
end

-- What must follow a job's record to make it whole.
local function payload_apart(job_serial, size)
  return size > INLINE and get(PAYLOADS, pack('>I7', job_serial)) or ''
end

local function forget(job)
  if job.size > INLINE then
    put(PAYLOADS, pack('>I7', job.serial), false)
  end
end

local function note_error(job, time, text)
  local starts, at = {}, 1
  while at + 11 <= #job.errors do
    starts[#starts + 1] = at
    at = at + 12 + read('>I2', job.errors, at + 10)
  end
  local kept = job.errors:sub(starts[#starts - MAX_ERRORS + 2] or 1)
  job.errors = kept .. pack('>I6I4I2c0', time, job.attempts, #text, text)
end

local function band_of(job)
  return job.lapses >= SUSPECT_LAPSES and SUSPECT or job.priority
end
