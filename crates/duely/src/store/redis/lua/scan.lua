-- Finds one job, or lists a section.
--
-- ARGV: the clock; the section; the cursor's time and serial; the limit; a handle, a key,
-- or a state and perhaps a key.
-- Returns 1 if there may be more, and rows: a status and cursor, a worker, a handle, and a record.
-- A row with no handle holds a pack in place of the record.

local WAITS, RUNS, MAX_BYTES = 0, 1, 2 * 1024 * 1024
local section, after, after_serial, limit, subject =
  next_text(), next_number(), next_number(), next_number(), next_text()
local rows, count, bytes = {}, 0, 0
local sections = {}

-- Returns whether the page is full.
local function add(job, lease, time, job_serial)
  local status = lease and RUNS or job.state or WAITS
  rows[#rows + 1] = {
    pack('>BI7I7', status, time or job.ended_at or 0, job_serial or job.serial),
    lease and lease.worker or '',
    job.handle,
    encode(job) .. payload_apart(job.serial, job.size),
  }
  count, bytes = count + 1, bytes + job.size
  return count >= limit or bytes >= MAX_BYTES
end

function sections.one()
  local job, lease = find(subject)
  if job and job.cancelled == 1 and job.successor ~= '' then
    job, lease = decode(subject, job.successor), nil
  elseif not job then
    local dead, done = last_ended(subject, DEAD), last_ended(subject, DONE)
    local later = dead and done and (dead.ended_at - done.ended_at) * 2 + (dead.serial > done.serial and 1 or -1)
    job = later and later < 0 and done or dead or done
  end
  if job then
    add(job, lease)
  end
end

local function waiting(from, to)
  local places, handles, more = {}, {}, false
  local time, job_serial = after, after_serial + 1
  if from > after then
    time, job_serial = from, 0
  end
  for band = SUSPECT, BEHIND do
    local members, cut = front(before(band, time, job_serial), before(band, to), limit, limit)
    more = more or cut
    for _, member in ipairs(members) do
      local _, at, last, size = read(HEAD, member)
      places[#places + 1] = { time = at, serial = last, size = size, member = member }
    end
  end
  table.sort(places, function(a, b)
    return a.time < b.time or (a.time == b.time and a.serial < b.serial)
  end)
  for i = 1, min(#places, limit) do
    handles[#handles + 1] = places[i].size == 0 and pointed_at(places[i].member) or nil
  end
  load_jobs(handles)
  for _, place in ipairs(places) do
    if place.size > 0 then
      rows[#rows + 1] = { pack('>BI7I7', WAITS, place.time, place.serial), '', '', place.member }
      count = count + place.size
    else
      local job = jobs[pointed_at(place.member)]
      add(job.serial == place.serial and job or decode(job.handle, job.successor), nil, place.time)
    end
    if count >= limit or bytes >= MAX_BYTES then
      return true
    end
  end
  return more
end

function sections.waiting()
  return waiting(0, NEVER)
end

function sections.ready()
  return waiting(0, now + 1)
end

function sections.scheduled()
  return waiting(now + 1, NEVER)
end

function sections.running()
  local serials = {}
  for i, token in ipairs(ask('HKEYS', LEASES)) do
    serials[i] = read('>I7', token)
  end
  table.sort(serials)
  for _, lease_serial in ipairs(serials) do
    local lease = lease_serial >= after and load_lease(pack('>I7', lease_serial))
    for slot, mark in ipairs(lease and lease.marks or {}) do
      local unseen = lease_serial > after or slot > after_serial
      if mark ~= CLOSED and unseen and add(job_at(lease, slot), lease, lease_serial, slot) then
        return true
      end
    end
  end
end

function sections.lane()
  local from = '[' .. pack('>sI6I7', subject, min(after, NEVER), after_serial + 1)
  for _, member in ipairs(lane_front(subject, limit, from)) do
    local turn, _, _, _, handle = read_lane_member(subject, member)
    local job = load_job(handle)
    if add(job, (holder_of(job)), turn) then
      return true
    end
  end
end

function sections.ended()
  local state, key = tonumber(sub(subject, 1, 1)), sub(subject, 2)
  local prefix = '[' .. (key == '' and string.char(state) or by_name('k', key, state))
  local from, to = prefix .. pack('>I6I7', min(after, NEVER), after_serial + 1), prefix .. pack('>I6', NEVER)
  for _, member in ipairs(ask('ZRANGEBYLEX', HISTORY, from, to, 'LIMIT', '0', limit)) do
    -- A record that was damaged after it ended no longer names its key, and leaves this entry behind.
    local job = load_indexed(member)
    if job and add(job) then
      return true
    end
  end
end

tidy()
local more = sections[section]()
return finish({ more and 1 or 0, rows })
