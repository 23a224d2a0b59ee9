-- Filed jobs: a record in JOBS under the job's handle. Scripts rewrite records, so a payload that is
-- larger than INLINE lies apart in PAYLOADS.
--
-- In a job's table, an `expires` of 0 and an empty `key` mean none. `successor` is the record of the
-- job that will replace this one, and like `idempotency_key` is nil if there is none.
--
-- Takes from due.lua: SUSPECT, DAMAGED.
-- Gives: RECORD, INLINE, BY_DUE, HOLDING, RETURNED, SUSPECT_LAPSES, repair, extra, encode,
--   blank_job, decode, load_jobs, load_job, load_named_job, save, delete, set_payload_apart,
--   payload_apart, forget, note_error, claim_band.

local RECORD = '>I7I6I6I6BBBI4BI4I2c0I2c0I4c0I4c0'
local WHOLE_RECORD = RECORD .. 'c0'
local INLINE = 2048
-- The twins of `Standing` and `SUSPECT_LAPSES` in record.rs.
local BY_DUE, HOLDING, RETURNED = 0, 1, 2
local SUSPECT_LAPSES = 2

-- By handle, as this script has left them. `false` means that there is none.
local jobs = {}

-- mend.lua adds the function `mend`, as that needs the files in between.
local repair = {}

-- The fields that few jobs have. Each is a tag, a length and a value.
local function extra(tag, value)
  return value and pack('>c1I4c0', tag, #value, value) or ''
end

local function read_extras(job, extras)
  local at = 1
  while at <= #extras do
    local tag, value, next_at = read('>c1I4c0', extras, at)
    if tag == 'r' then
      job.rank = read('>I7', value)
    elseif tag == 'i' then
      job.idempotency_key = value
    elseif tag == 's' then
      job.successor = value
    else
      job.unknown_extras = (job.unknown_extras or '') .. extra(tag, value)
    end
    at = next_at
  end
end

local function encode(job)
  local extras = job.unknown_extras or ''
  if job.rank ~= job.serial then
    extras = extras .. extra('r', pack('>I7', job.rank))
  end
  if job.idempotency_key or job.successor then
    extras = extras .. extra('i', job.idempotency_key) .. extra('s', job.successor)
  end
  return pack(WHOLE_RECORD, job.serial, job.due, job.sent_at, job.expires, job.priority,
    job.standing, job.cancelled, job.attempts, job.lapses, job.size, #job.key, job.key, #job.errors,
    job.errors, #extras, extras, #job.headers, job.headers, job.payload)
end

-- A job that is due at once, and has no key, headers or payload.
local function blank_job(handle, serial)
  return {
    handle = handle, serial = serial, rank = serial, due = 0, sent_at = 0, expires = 0,
    priority = 2, standing = BY_DUE, cancelled = 0, attempts = 0, lapses = 0, size = 0, key = '',
    errors = '', headers = '', payload = '',
  }
end

-- A record that cannot be read gives a job whose serial is 0, and whose payload is what was there.
local function decode(handle, record, from)
  local is_whole, serial, due, sent_at, expires, priority, standing, cancelled, attempts, lapses,
    size, key, errors, extras, headers, at = pcall(read, RECORD, record, from or 1)
  if is_whole then
    local job = {
      handle = handle, serial = serial, rank = serial, due = due, sent_at = sent_at,
      expires = expires, priority = priority, standing = key ~= '' and standing or BY_DUE,
      cancelled = cancelled, attempts = attempts, lapses = lapses, size = size, key = key,
      errors = errors, headers = headers, payload = sub(record, at),
    }
    if extras == '' or pcall(read_extras, job, extras) then
      return job
    end
  end
  local remains = blank_job(handle, 0)
  remains.headers = DAMAGED
  remains.payload = sub(record, 1, INLINE)
  remains.size = #remains.payload
  return remains
end

local function decode_filed(handle, record)
  local job = decode(handle, record)
  return job.serial > 0 and job or repair.mend(job)
end

-- Reads many records with one command, so that `load_job` need not.
local function load_jobs(handles)
  local records = get_all(JOBS, handles)
  for i = 1, #handles do
    local handle = handles[i]
    if jobs[handle] == nil then
      jobs[handle] = records[i] and decode_filed(handle, records[i])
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

-- For a job that an index names. Its record must exist, and is rebuilt if it does not.
local function load_named_job(handle)
  return load_job(handle) or decode_filed(handle, '') or damaged('job')
end

local function save(job)
  jobs[job.handle] = job
  put(JOBS, job.handle, encode(job))
end

-- Deletes the record. A payload that lies apart stays, for the record that will replace it.
local function delete(job)
  jobs[job.handle] = false
  put(JOBS, job.handle, false)
end

local function set_payload_apart(job)
  if job.size > INLINE then
    put(PAYLOADS, pack('>I7', job.serial), job.payload)
    job.payload = ''
  end
end

-- What must follow a job's record to make it whole.
local function payload_apart(serial, size)
  return size > INLINE and get(PAYLOADS, pack('>I7', serial)) or ''
end

-- Removes what is left of a job whose record is gone for good.
local function forget(job)
  if job.size > INLINE then
    put(PAYLOADS, pack('>I7', job.serial), false)
  end
end

-- Adds to the job's last ten errors. The twin of `Failure::encode`.
local function note_error(job, time, text, spent_attempt)
  local SPENT_FLAG, FREE_FLAG = 2 ^ 14, 2 ^ 15
  local starts, at = {}, 1
  while at + 11 <= #job.errors do
    starts[#starts + 1] = at
    at = at + 12 + read('>I2', job.errors, at + 10) % SPENT_FLAG
  end
  local last_nine = sub(job.errors, starts[#starts - 8] or 1)
  local flag = spent_attempt and SPENT_FLAG or FREE_FLAG
  job.errors = last_nine .. pack('>I6I4I2', time, job.attempts, #text + flag) .. text
end

-- The band that the job is claimed from.
local function claim_band(job)
  return job.lapses >= SUSPECT_LAPSES and SUSPECT or job.priority
end
