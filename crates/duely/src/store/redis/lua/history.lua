-- Jobs that have ended. ENDED holds their records by serial. HISTORY orders them by band, time and
-- rank: all together, by handle, and by key. An ended job's table also has `band` and `ended_at`.
--
-- Takes from records.lua: BY_DUE, encode, decode.
-- Gives: DEAD, DONE, SPENT, by_name, retention, add_ended, remove_ended, load_indexed, ended_with,
--   ended_at, ended_later, last_ended, recently_done.

local DEAD, DONE, SPENT = 6, 7, 8

-- How the members of HISTORY start for one handle ('h') or key ('k').
local function by_name(kind, name, band)
  return pack('>c1I2c0B', kind, #name, name, band)
end

local function index_ended(job, score)
  -- A member always ends in the serial, which is nearly always the rank.
  local place = pack('>I6I7', job.ended_at, job.rank)
  if job.rank ~= job.serial then
    place = place .. pack('>I7', job.serial)
  end
  put(HISTORY, string.char(job.band) .. place, score)
  put(HISTORY, by_name('h', job.handle, job.band) .. place, score)
  if job.key ~= '' then
    put(HISTORY, by_name('k', job.key, job.band) .. place, score)
  end
end

-- How long a job that is DONE or SPENT is kept. A dead one stays until someone removes it.
local function retention(band)
  return band == DONE and rules.keep_done or rules.dedupe_for
end

local function add_ended(job, band, time)
  job.band = band
  job.ended_at = time
  local start = pack('>BI6I2c0', band, time, #job.handle, job.handle)
  put(ENDED, pack('>I7', job.serial), start .. encode(job))
  index_ended(job, '0')
  if band ~= DEAD then
    tidy_by(time + retention(band))
  end
end

local function remove_ended(job)
  put(ENDED, pack('>I7', job.serial), false)
  index_ended(job, false)
  job.band = nil
end

local function load_ended(serial)
  local record = get(ENDED, pack('>I7', serial))
  if not record then
    return nil
  end
  local is_whole, band, time, handle, at = pcall(read, '>BI6I2c0', record)
  if not is_whole then
    damaged('job')
  end
  local job = decode(handle, record, at)
  if job.serial ~= serial then
    job.serial = serial
    job.rank = serial
  end
  job.band = band
  job.ended_at = time
  -- It is in no lane any more.
  job.standing = BY_DUE
  return job
end

-- The job that a member of HISTORY stands for, if there is a member.
local function load_indexed(member)
  return member and load_ended((read('>I7', member, #member - 6)))
end

-- The ended job with this handle and serial.
local function ended_with(handle, serial)
  local job = load_ended(serial)
  return job and job.handle == handle and job or nil
end

-- The members for the jobs with this handle that ended in this band at this time.
local function ended_at(handle, band, time)
  local prefix = '[' .. by_name('h', handle, band)
  return ask('ZRANGEBYLEX', HISTORY, prefix .. pack('>I6', time), prefix .. pack('>I6', time + 1))
end

local function ended_later(job, other)
  return job.ended_at > other.ended_at or (job.ended_at == other.ended_at and job.rank > other.rank)
end

-- The last job with this handle to have ended in one of these bands.
local function last_ended(handle, from_band, to_band)
  local last
  for band = from_band, to_band do
    local prefix = '[' .. by_name('h', handle, band)
    local members = ask('ZREVRANGEBYLEX', HISTORY, prefix .. '\255', prefix, 'LIMIT', '0', '1')
    local job = load_indexed(members[1])
    if job and (not last or ended_later(job, last)) then
      last = job
    end
  end
  return last
end

-- The job that keeps this id taken for `dedupe_for`.
local function recently_done(handle)
  local job = rules.dedupe_for > 0 and last_ended(handle, DONE, SPENT)
  return job and job.ended_at + rules.dedupe_for > now and job or nil
end
