-- Finds one job, or lists a section.
--
-- ARGV: the clock; the section; the cursor's time and rank; the limit; and for some sections a handle
-- or a key, and a serial or a band.
-- Returns 1 if there may be more, and rows: a status and cursor, a worker, a handle, and a record.
-- A row with no handle holds a pack in place of the record.
--
-- Takes from due.lua: SUSPECT, LOW, SUCCESSOR, MEMBER, PACK_JOBS, pointed_at, before, front.
-- Takes from records.lua: encode, load_jobs, load_named_job, payload_apart.
-- Takes from lanes.lua: read_lane_member.
-- Takes from history.lua: DEAD, DONE, SPENT, by_name, load_indexed, ended_with, last_ended.
-- Takes from leases.lua: CLOSED, load_lease, holder_of.
-- Takes from life.lua: successor_of.
-- Takes from lookup.lua: unfinished.
-- Takes from finish.lua: finish.
-- Takes from settle.lua: job_at.
-- Takes from tidy.lua: tidy.

-- The status of an ended job is its band.
local IS_WAITING, IS_RUNNING = 0, 1
local MAX_BYTES = 2 * 1024 * 1024

local section = next_text()
local after_time = min(next_number(), NEVER)
local after_rank = next_number()
local limit = next_number()

local page = { rows = {}, jobs = 0, bytes = 0 }

local function is_page_full()
  return page.jobs >= limit or page.bytes >= MAX_BYTES
end

local function add_job(job, lease, time, rank)
  local status = lease and IS_RUNNING or job.band or IS_WAITING
  page.rows[#page.rows + 1] = {
    pack('>BI7I7', status, time, rank),
    lease and lease.worker or '',
    job.handle,
    encode(job) .. payload_apart(job.serial, job.size),
  }
  page.jobs = page.jobs + 1
  page.bytes = page.bytes + job.size + #job.headers + #job.errors
end

local function add_pack(place)
  page.rows[#page.rows + 1] = { pack('>BI7I7', IS_WAITING, place.time, place.rank), '', '', place.member }
  -- The cursor can lie within the pack, and Rust then leaves out the jobs up to it.
  local unseen = place.time == after_time and min(place.count, place.rank - after_rank) or place.count
  page.jobs = page.jobs + unseen
  page.bytes = page.bytes + #place.member
end

-- Lists the jobs of these bands whose time is from `from` and before `to`.
local function list_waiting(from_band, to_band, from, to)
  local time, rank = after_time, after_rank + 1
  if from > after_time then
    time = from
    rank = 0
  end
  local places = {}
  for band = from_band, to_band do
    -- A pack more, as most of the first may lie before the cursor.
    for _, member in ipairs(front(before(band, time, rank), before(band, to), limit + PACK_JOBS, limit)) do
      local _, its_time, its_rank, count = read(MEMBER, member)
      places[#places + 1] = { band = band, time = its_time, rank = its_rank, count = count, member = member }
    end
  end
  table.sort(places, function(a, b)
    return a.time < b.time or (a.time == b.time and a.rank < b.rank)
  end)

  local handles = {}
  for i = 1, min(#places, limit) do
    if places[i].count == 0 then
      handles[#handles + 1] = pointed_at(places[i].member)
    end
  end
  load_jobs(handles)
  for _, place in ipairs(places) do
    if place.count > 0 then
      add_pack(place)
    else
      local job = load_named_job(pointed_at(place.member))
      if place.band == SUCCESSOR then
        job = successor_of(job)
      end
      -- A successor is lost with its forerunner's record, if that is damaged.
      if job then
        add_job(job, nil, place.time, place.rank)
      end
    end
    if is_page_full() then
      return
    end
  end
end

-- The job at an address, with its lease if it runs. For a bare id: the unfinished job, or else the
-- last dead or done one.
local function find(handle, serial)
  local job, lease = unfinished(handle)
  local successor = job and successor_of(job)
  if not serial then
    if not job then
      return last_ended(handle, DEAD, DONE)
    elseif job.cancelled == 1 and successor then
      return successor
    end
    return job, lease
  elseif job and job.serial == serial then
    return job, lease
  elseif successor and successor.serial == serial then
    return successor
  end
  local ended = ended_with(handle, serial)
  return ended and ended.band ~= SPENT and ended or nil
end

local sections = {}

function sections.one()
  local job, lease = find(next_text(), next_number())
  if job then
    add_job(job, lease, job.band and job.ended_at or job.due, job.rank)
  end
end

function sections.waiting()
  list_waiting(SUSPECT, SUCCESSOR, 0, NEVER)
end

function sections.ready()
  list_waiting(SUSPECT, SUCCESSOR, 0, now + 1)
end

function sections.scheduled()
  list_waiting(SUSPECT, SUCCESSOR, now + 1, NEVER)
end

function sections.claimable()
  list_waiting(SUSPECT, LOW, 0, now + 1)
end

function sections.successors()
  list_waiting(SUCCESSOR, SUCCESSOR, 0, NEVER)
end

-- Its cursor is a lease's serial, which is too large for `after_time`, and a slot.
function sections.running()
  local after_lease = tonumber(ARGV[3])
  -- Every lease has a job, but the cursor's own may have none left to list.
  for _, member in ipairs(range(LEASE_INDEX, '[\0' .. pack('>I7', after_lease), '(\1', limit + 1)) do
    local lease = load_lease(sub(member, 2)) or damaged('lease')
    local serial = read('>I7', lease.token)
    for slot = serial == after_lease and after_rank + 1 or 1, #lease.marks do
      if lease.marks[slot] ~= CLOSED then
        add_job(job_at(lease, slot), lease, serial, slot)
        if is_page_full() then
          return
        end
      end
    end
  end
end

function sections.lane()
  local key = next_text()
  local from = '[' .. pack('>sI6I7', key, after_time, after_rank + 1)
  for _, member in ipairs(range(LANES, from, '(' .. key .. '\1', limit)) do
    local turn, rank, _, _, handle = read_lane_member(key, member)
    local job = load_named_job(handle)
    add_job(job, (holder_of(job)), turn, rank)
    if is_page_full() then
      return
    end
  end
end

function sections.ended()
  local key = next_text()
  local band = next_number()
  local prefix = '[' .. (key == '' and string.char(band) or by_name('k', key, band))
  local from = prefix .. pack('>I6I7', after_time, after_rank + 1)
  for _, member in ipairs(range(HISTORY, from, prefix .. pack('>I6', NEVER), limit)) do
    local job = load_indexed(member)
    -- A record that was damaged after it ended no longer names its key, and leaves this entry behind.
    if job then
      add_job(job, nil, job.ended_at, job.rank)
    end
    if is_page_full() then
      return
    end
  end
end

tidy()
sections[section]()
local has_more = section ~= 'one' and is_page_full()
return finish({ has_more and 1 or 0, page.rows })
