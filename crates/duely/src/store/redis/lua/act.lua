-- Cancels, moves, revives or discards jobs. The twin of engine/act.rs.
--
-- ARGV: the clock; the action; a due time's kind and value; the state and the key that a job must
-- have; `keep`, `yield` or `end` for a freeze, its owner and its length; the jobs. Empty text means none.
-- Returns the last serial; an answer and a due time for each job, packed; and 1 if the action must wait.
--
-- Takes from records.lua: BY_DUE, HOLDING, load_jobs, save, forget.
-- Takes from freeze.lua: FREEZE.
-- Takes from lanes.lua: lane_of.
-- Takes from history.lua: DEAD, SPENT, by_name, remove_ended, load_indexed, ended_with,
--   ended_later, last_ended, recently_done.
-- Takes from leases.lua: CANCELLED, set_mark.
-- Takes from life.lua: enlist, delist, has_expired, successor_of, take_successor, set_successor.
-- Takes from lookup.lua: unfinished.
-- Takes from finish.lua: finish.
-- Takes from tidy.lua: tidy.

-- The answers, as replies.rs reads them.
local Acted = {
  DONE = 1, STOPPED = 2, RUNNING = 3, NOT_FOUND = 4, TAKEN = 5, SUPERSEDED = 6, EXPIRES_FIRST = 7,
}

local act = {
  action = next_text(),
  due = resolve(next_number(), next_number()),
  state = next_text(),
  key = next_text(),
  freezing = next_text(),
  owner = next_text(),
  freeze_for = next_number(),
}

-- Begins, renews or ends the freeze of this bulk action. Says whether an earlier action's freeze
-- covers some of the same jobs.
local function set_freeze()
  local kept, at = {}, 1
  local place
  local must_wait = false
  while at <= #queue.freezes do
    local owner, time, _, key, next_at = read(FREEZE, queue.freezes, at)
    if time > now and owner == act.owner then
      place = #kept + 1
    elseif time > now then
      kept[#kept + 1] = sub(queue.freezes, at, next_at - 1)
      if not place and (act.key == '' or key == '' or key == act.key) then
        must_wait = true
      end
    end
    at = next_at
  end
  local stops_jobs = act.freezing == 'keep'
  if act.freezing ~= 'end' then
    local freeze = pack(FREEZE, act.owner, now + act.freeze_for, stops_jobs and 1 or 0, #act.key, act.key)
    table.insert(kept, place or #kept + 1, freeze)
  end
  queue.freezes = table.concat(kept)
  if act.key ~= '' then
    lane_of(act.key).must_advance = true
  elseif not stops_jobs then
    tidy_by(now)
    wake_by(now)
  end
  return must_wait
end

-- A bulk action listed the job earlier, and it may have changed since.
local function is_meant(job, wanted, job_is_running)
  if not job then
    return false
  end
  local state = 'ready'
  if job_is_running then
    state = 'running'
  elseif job.due > now then
    state = 'scheduled'
  end
  return (not wanted.serial or wanted.serial == job.serial)
    and (act.state == '' or act.state == state)
    and (act.key == '' or act.key == job.key)
end

-- The job goes behind those that are already due then, as if it were sent anew. So jobs that are
-- moved one after another keep that order. One that waits for a retry keeps its place in front.
local function set_due(job)
  job.due = act.due
  if job.standing ~= HOLDING then
    job.standing = BY_DUE
    job.rank = take_serials(1)
  end
end

-- The ended job that is meant. A bare id means the last job to have died with it.
local function ended(wanted)
  if wanted.listed_at then
    local from = '[' .. by_name('h', wanted.handle, wanted.band) .. wanted.listed_at
    return load_indexed(range(HISTORY, from, from .. '\255', '1')[1])
  elseif wanted.serial then
    return ended_with(wanted.handle, wanted.serial)
  end
  return last_ended(wanted.handle, DEAD, DEAD)
end

-- Each returns its answer, and with DONE the job's due time.
local actions = {}

function actions.cancel(wanted)
  local job, lease, slot = unfinished(wanted.handle)
  local successor
  if job and is_meant(successor_of(job), wanted, false) then
    successor = take_successor(job)
    forget(successor)
    save(job)
  end
  local job_is_meant = is_meant(job, wanted, lease)
  if job_is_meant and not lease then
    delist(job, false)
    forget(job)
    return Acted.DONE, job.due
  elseif job_is_meant and job.cancelled == 0 then
    job.cancelled = 1
    save(job)
    set_mark(lease, slot, CANCELLED)
    queue.must_check = true
    return Acted.STOPPED
  elseif successor then
    return Acted.DONE, successor.due
  end
  return job_is_meant and Acted.RUNNING or Acted.NOT_FOUND
end

function actions.move(wanted)
  local job, lease = unfinished(wanted.handle)
  local successor = job and successor_of(job)
  if is_meant(successor, wanted, false) then
    if has_expired(successor, act.due) then
      return Acted.EXPIRES_FIRST
    end
    take_successor(job)
    set_due(successor)
    set_successor(job, successor)
    return Acted.DONE, act.due
  elseif not is_meant(job, wanted, lease) then
    return Acted.NOT_FOUND
  elseif lease then
    return Acted.RUNNING
  elseif has_expired(job, act.due) then
    return Acted.EXPIRES_FIRST
  end
  delist(job, false)
  set_due(job)
  if job.key ~= '' then
    local lane = lane_of(job.key)
    lane.moved = lane.moved or {}
    lane.moved[job.rank] = act.due
  end
  enlist(job)
  return Acted.DONE, act.due
end

function actions.revive(wanted)
  -- First, as it may bury a job that has expired, which is then the last to have died.
  local is_unfinished = unfinished(wanted.handle)
  local job = ended(wanted)
  if not job or job.band ~= DEAD then
    return Acted.NOT_FOUND
  elseif is_unfinished then
    return Acted.TAKEN
  end
  -- A bulk retry means the id's last word. An older record is revived only by its address.
  local rival
  if wanted.listed_at then
    rival = last_ended(wanted.handle, DEAD, SPENT)
  else
    rival = recently_done(wanted.handle)
  end
  if (rival and ended_later(rival, job)) or (wanted.listed_at and job.cancelled == 1) then
    return Acted.SUPERSEDED
  end
  remove_ended(job)
  job.due = now
  job.expires = 0
  job.cancelled = 0
  job.attempts = 0
  job.lapses = 0
  job.rank = take_serials(1)
  enlist(job)
  return Acted.DONE, now
end

function actions.discard(wanted)
  local job = ended(wanted)
  -- Only a purge, which lists them, removes the records that keep ids taken.
  if not job or (job.band ~= DEAD and not wanted.listed_at) then
    return Acted.NOT_FOUND
  end
  remove_ended(job)
  forget(job)
  return Acted.DONE, job.due
end

-- The twin of `JobRef`. For an ended job that a listing found, `listed_at` is its time and rank.
local function read_wanted()
  local text = next_text()
  local has_serial, serial, band, listed_at, at = read('>BI7Bc13', text)
  return {
    handle = sub(text, at),
    serial = has_serial == 1 and serial,
    band = band,
    listed_at = band > 0 and listed_at,
  }
end

local must_wait = false
if act.freezing ~= '' and queue.exists then
  must_wait = set_freeze()
end
tidy()
local all_wanted, handles = {}, {}
while has_arguments() do
  local wanted = read_wanted()
  all_wanted[#all_wanted + 1] = wanted
  handles[#handles + 1] = wanted.handle
end
if act.action ~= 'discard' then
  load_jobs(handles)
end
local answers = {}
for i, wanted in ipairs(all_wanted) do
  local answer, due = actions[act.action](wanted)
  answers[i] = pack('>BI6', answer, due or 0)
end
return finish({ queue.last_serial, table.concat(answers), must_wait and 1 or 0 })
