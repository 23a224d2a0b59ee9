-- Jobs that have ended. ENDED holds their records, and HISTORY indexes them by state and time:
-- all together, by handle, and by key.

local DEAD, DONE, SPENT = 6, 7, 8

-- How the members of HISTORY start for one handle ('h') or key ('k').
local function by_name(kind, name, state)
  return pack('>c1I2c0B', kind, #name, name, state)
end

local function index_ended(job, score)
  local place = pack('>I6I7', job.ended_at, job.serial)
  put(HISTORY, string.char(job.state) .. place, score)
  put(HISTORY, by_name('h', job.handle, job.state) .. place, score)
  if job.key ~= '' then
    put(HISTORY, by_name('k', job.key, job.state) .. place, score)
  end
end

local function retention(state)
  return state == DONE and rules.keep_done or rules.dedupe_for
end

local function add_ended(job, state, time)
  job.state, job.ended_at, job.successor = state, time, ''
  put(ENDED, pack('>I7', job.serial), pack('>BI6I2c0', state, time, #job.handle, job.handle) .. encode(job))
  index_ended(job, '0')
  if state ~= DEAD then
    tidy_at = min(tidy_at, time + retention(state))
  end
end

local function remove_ended(job)
  put(ENDED, pack('>I7', job.serial), false)
  index_ended(job, false)
end

local function load_ended(job_serial)
  local record = get(ENDED, pack('>I7', job_serial))
  if record then
    local state, time, handle, at = read('>BI6I2c0', record)
    local job = decode(handle, record, at)
    job.serial, job.state, job.ended_at = job_serial, state, time
    return job
  end
end

-- The job that a member of HISTORY stands for.
local function load_indexed(member)
  return member and load_ended((read('>I7', member, #member - 6)))
end

-- The last job with this handle to have ended in this state, by `time` if that is given.
local function last_ended(handle, state, time)
  local prefix = '[' .. by_name('h', handle, state)
  local to = prefix .. pack('>I6', time and time + 1 or NEVER)
  return load_indexed(ask('ZREVRANGEBYLEX', HISTORY, to, prefix, 'LIMIT', '0', '1')[1])
end

-- Keeps a job that was done at `time` for as long as the queue wants it.
local function retire(job, time)
  if time + rules.keep_done > now then
    add_ended(job, DONE, time)
  elseif time + rules.dedupe_for > now and job.handle:byte(1) ~= 255 then
    add_ended(job, SPENT, time)
  else
    forget(job)
  end
end
