-- A job's life. Each change takes the job out with `delist`, and then puts it where it belongs.
-- The twin of sqlite/life.rs.

-- Whether a job may come before its lane's head, whose pointer has a time no earlier than its turn.
local function may_lead(lane, job)
  if lane.head == '' then
    return true
  end
  local turn, time, head_serial = turn_of(job), read('>I6I7', lane.head, 2)
  return turn < time or (turn == time and job.serial < head_serial)
end

local function enlist(job)
  save(job)
  live = live + 1
  if job.expires > 0 then
    set_timer(EXPIRIES, job.handle, job.expires)
  end
  if job.key == '' then
    put(DUE, pointer(band_of(job), job.due, job), '0')
    wake_at = min(wake_at, job.due)
    return
  end
  put(DUE, pointer(BEHIND, job.due, job), '0')
  put(LANES, lane_member(job), '0')
  local lane = lane_of(job.key)
  lane.jobs, lane.moved = lane.jobs + 1, lane.moved or may_lead(lane, job)
end

local function leave(lane, is_head, is_running)
  lane.jobs, lane.moved = lane.jobs - 1, true
  if is_head then
    lane.head = ''
  elseif is_running then
    lane.followers = lane.followers - 1
  end
end

local function delist(job, is_running)
  jobs[job.handle], live = false, live - 1
  put(JOBS, job.handle, false)
  if job.expires > 0 then
    put(EXPIRIES, job.handle, false)
  end
  local lane = job.key ~= '' and lane_of(job.key)
  local is_head = lane and pointed_at(lane.head) == job.handle
  if is_running then
    running = running - 1
    put(RUNNING, job.handle, false)
  else
    put(DUE, is_head and lane.head or pointer(lane and BEHIND or band_of(job), job.due, job), false)
  end
  if lane then
    put(LANES, lane_member(job), false)
    leave(lane, is_head, is_running)
  end
  return lane
end

local function bury_expired(job)
  note_error(job, job.expires, 'expired')
  add_ended(job, DEAD, job.expires)
end

-- A successor lies in its forerunner's record, with a pointer only so that it is counted.
local function take_successor(job)
  if job.successor ~= '' then
    local successor = decode(job.handle, job.successor)
    put(DUE, pointer(BEHIND, successor.due, successor), false)
    job.successor = ''
    return successor
  end
end

local function set_successor(job, successor)
  job.successor = encode(successor)
  put(DUE, pointer(BEHIND, successor.due, successor), '0')
  save(job)
end

-- Removes the running jobs that are done and leave nothing behind, and returns the other handles.
-- That is nearly every job, and decoding each for `settle` would take a third longer.
local function drop_done(handles)
  local records, others, gone, members, keys = get_all(JOBS, handles), {}, {}, {}, {}
  local count, keyed, heads = 0, 0, {}
  for i = 1, #handles do
    local handle = handles[i]
    local whole, job_serial, due, _, expires, priority, holds, _, _, lapses, size, key, _, successor =
      pcall(read, RECORD, records[i])
    if whole and job_serial > 0 and expires + holds + lapses == 0 and size <= INLINE and successor == '' then
      count = count + 1
      gone[count] = handle
      if key ~= '' then
        keyed = keyed + 1
        members[keyed] = pack(LANE_MEMBER, key, due, job_serial, priority, due, handle)
        keys[keyed], heads[keyed] = key, handle
      end
    else
      others[#others + 1] = handle
    end
  end
  live, running = live - count, running - count
  call_with('HDEL', JOBS, gone)
  call_with('HDEL', RUNNING, gone)
  call_with('ZREM', LANES, members)
  load_lanes(keys)
  for i = 1, keyed do
    local lane = lanes[keys[i]]
    leave(lane, pointed_at(lane.head) == heads[i], true)
    lane.ran = true
  end
  return others
end

local Verdict = {
  FINISHED = 1, RETRY = 2, FAILED = 3, EXPIRED = 4, SNOOZE = 5, HOLD = 6, STOPPED = 7, UNSTARTED = 8,
  ASSIGN = 9, LAPSED = 10,
}

local function settle(job, verdict, wait, text)
  local lane, successor = delist(job, true), take_successor(job)
  local again_at = resolve(AFTER, wait)
  if lane and verdict ~= Verdict.UNSTARTED and verdict ~= Verdict.ASSIGN and verdict ~= Verdict.EXPIRED then
    lane.ran = true
    lane.hold = verdict == Verdict.HOLD and max(lane.hold, again_at) or lane.hold
  end
  if verdict <= Verdict.FAILED then
    job.attempts = min(job.attempts + 1, 2 ^ 32 - 1)
  end
  local has_reason = (verdict == Verdict.SNOOZE or verdict == Verdict.HOLD) and text ~= ''
  if verdict == Verdict.RETRY or verdict == Verdict.FAILED or verdict == Verdict.LAPSED or has_reason then
    note_error(job, now, text)
  end
  if verdict == Verdict.RETRY or verdict == Verdict.SNOOZE or verdict == Verdict.HOLD then
    job.due, job.holds, job.lapses = again_at, verdict == Verdict.SNOOZE and 0 or 1, 0
  elseif verdict == Verdict.LAPSED then
    job.holds, job.lapses = 1, job.lapses + 1
  elseif verdict == Verdict.ASSIGN then
    job.key, job.holds = text, 0
  end

  if job.cancelled == 1 then
    forget(job)
  elseif verdict == Verdict.FINISHED then
    retire(job, now)
  elseif verdict == Verdict.EXPIRED then
    bury_expired(job)
  elseif verdict == Verdict.FAILED or job.lapses >= MAX_LAPSES then
    add_ended(job, DEAD, now)
  elseif successor then
    forget(job)
  else
    enlist(job)
  end
  if successor then
    enlist(successor)
  end
end
