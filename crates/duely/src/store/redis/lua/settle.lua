-- The end of an attempt. The twin of transition.rs, and of `settle` and `lapse` in engine/life.rs.
--
-- Takes from due.lua: GENERATED.
-- Takes from records.lua: BY_DUE, HOLDING, RETURNED, load_named_job, forget, note_error.
-- Takes from lanes.lua: lane_of.
-- Takes from history.lua: DEAD, DONE, SPENT, add_ended, last_ended.
-- Takes from leases.lua: PACKED, handle_at, packed_job.
-- Takes from life.lua: enlist, delist, take_successor.
-- Gives: Verdict, retire, supersede_dead, settle, lapse, job_at.

-- The kinds of verdict, as wire.rs numbers them. A verdict has a `kind`, a `wait` and a `text`.
local Verdict = {
  DONE = 1, RETRY = 2, DEAD = 3, EXPIRED = 4, SNOOZE = 5, HOLD = 6, RELEASE_STARTED = 7,
  RELEASE_UNSTARTED = 8, ASSIGN = 9,
}
-- The twins of those in record.rs.
local MAX_LAPSES = 5
local LAPSED = 'its lease lapsed: the worker crashed, froze or lost the store'
-- A job's fate is DONE, DEAD or this: it runs again when it is due.
local WAITS = 0

local function stand(job, standing)
  job.standing = job.key ~= '' and standing or BY_DUE
end

local function spend_attempt(job)
  job.attempts = min(job.attempts + 1, 2 ^ 32 - 1)
end

-- A worker answered for the job, so it is no longer suspected of crashing them.
local function put_off(job, wait)
  job.due = resolve(AFTER, wait)
  job.lapses = 0
end

-- Changes the job's record. Returns its fate, and for a dead job since when.
local function apply_verdict(job, verdict)
  local kind = verdict.kind
  if kind == Verdict.DONE then
    spend_attempt(job)
    return DONE
  elseif kind == Verdict.DEAD then
    spend_attempt(job)
    note_error(job, now, verdict.text, true)
    return DEAD, now
  elseif kind == Verdict.EXPIRED then
    local time = job.expires > 0 and job.expires or now
    note_error(job, time, 'expired', false)
    return DEAD, time
  elseif kind == Verdict.RETRY then
    spend_attempt(job)
    note_error(job, now, verdict.text, true)
    put_off(job, verdict.wait)
    stand(job, HOLDING)
  elseif kind == Verdict.HOLD or kind == Verdict.SNOOZE then
    if verdict.text ~= '' then
      note_error(job, now, verdict.text, false)
    end
    put_off(job, verdict.wait)
    stand(job, kind == Verdict.HOLD and HOLDING or BY_DUE)
  elseif kind == Verdict.ASSIGN then
    job.key = verdict.text
    stand(job, BY_DUE)
  elseif job.standing == BY_DUE then
    -- It was released. It stays in front, or the others of its batch would pass it by failing.
    stand(job, RETURNED)
  end
  return WAITS
end

-- Whether the job's handler began, so that the attempt counts against its key's limits.
local function follows_a_start(verdict)
  local kind = verdict.kind
  return kind ~= Verdict.EXPIRED and kind ~= Verdict.ASSIGN and kind ~= Verdict.RELEASE_UNSTARTED
end

-- Keeps a job that was done at `time` for as long as the queue wants it.
local function retire(job, time)
  local has_chosen_id = byte(job.handle) ~= GENERATED
  if time + rules.keep_done > now then
    add_ended(job, DONE, time)
  elseif has_chosen_id and time + rules.dedupe_for > now then
    add_ended(job, SPENT, time)
  else
    forget(job)
  end
end

-- Whether the queue has any dead job. It is nil until that has been asked.
local has_dead

-- A job that is done may leave no record. So the last job to have died with its id is marked, or a
-- bulk retry would take that for the id's last word and undo the newer work.
local function supersede_dead(handle)
  if byte(handle) == GENERATED then
    return
  end
  if has_dead == nil then
    has_dead = range(HISTORY, '[' .. string.char(DEAD), '(' .. string.char(DONE), '1')[1] ~= nil
  end
  local dead = has_dead and last_ended(handle, DEAD, DEAD)
  if dead and dead.cancelled == 0 then
    dead.cancelled = 1
    add_ended(dead, DEAD, dead.ended_at)
  end
end

local function meet_fate(job, fate, died_at)
  local successor = take_successor(job)
  if job.cancelled == 1 then
    forget(job)
  elseif fate == DONE then
    supersede_dead(job.handle)
    retire(job, now)
  elseif fate == DEAD then
    add_ended(job, DEAD, died_at)
  elseif successor then
    -- A successor takes the place of any retry.
    forget(job)
  else
    enlist(job)
  end
  if successor then
    enlist(successor)
  end
end

-- Ends a running job's attempt as its worker says.
local function settle(job, verdict)
  delist(job, true)
  local lane = job.key ~= '' and lane_of(job.key)
  if lane and follows_a_start(verdict) then
    lane.attempt_ended = true
  end
  local fate, died_at = apply_verdict(job, verdict)
  if lane and verdict.kind == Verdict.HOLD then
    lane.hold = max(lane.hold, job.due)
  end
  meet_fate(job, fate, died_at)
end

-- Ends the attempt of a job whose lease ran out. That costs no attempt, but a job that keeps doing
-- so must end.
local function lapse(job)
  delist(job, true)
  if job.key ~= '' then
    lane_of(job.key).attempt_ended = true
  end
  note_error(job, now, LAPSED, false)
  job.lapses = min(job.lapses + 1, 255)
  stand(job, HOLDING)
  meet_fate(job, job.lapses >= MAX_LAPSES and DEAD or WAITS, now)
end

-- The job in an open slot.
local function job_at(lease, slot)
  if lease.marks[slot] == PACKED then
    return packed_job(lease, slot)
  end
  return load_named_job(handle_at(lease, slot))
end
