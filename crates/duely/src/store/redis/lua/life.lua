-- A job's life. Each change takes the job out with `delist`, and then puts it where it belongs. The
-- twin of engine/life.rs, with settle.lua.
--
-- Takes from due.lua: BEHIND, SUCCESSOR, pointer, pointed_at.
-- Takes from records.lua: encode, decode, save, delete, note_error, claim_band.
-- Takes from lanes.lua: lane_of, turn_of, lane_member.
-- Takes from history.lua: DEAD, add_ended.
-- Gives: enlist, leave_lane, delist, has_expired, bury_expired, successor_of, take_successor,
--   set_successor.

-- A job that comes before the lane's head must replace it. The head is filed at or after its turn,
-- so this can be true needlessly, but is never false wrongly.
local function may_replace_head(lane, job)
  if lane.head == '' then
    return true
  end
  local time, rank = read('>I6I7', lane.head, 2)
  local turn = turn_of(job)
  return turn < time or (turn == time and job.rank < rank)
end

-- Makes the job wait, in its lane if it has a key.
local function enlist(job)
  save(job)
  queue.live = queue.live + 1
  if job.expires > 0 then
    put(EXPIRIES, job.handle, job.expires)
    tidy_by(job.expires)
  end
  if job.key == '' then
    put(DUE, pointer(claim_band(job), job.due, job), '0')
    wake_by(job.due)
    return
  end
  put(DUE, pointer(BEHIND, job.due, job), '0')
  put(LANES, lane_member(job), '0')
  local lane = lane_of(job.key)
  lane.jobs = lane.jobs + 1
  lane.must_advance = lane.must_advance or may_replace_head(lane, job)
end

local function leave_lane(lane, handle, was_running)
  lane.jobs = lane.jobs - 1
  lane.must_advance = true
  if pointed_at(lane.head) == handle then
    lane.head = ''
  elseif was_running then
    lane.followers = lane.followers - 1
  end
end

-- The member of DUE that stands for a waiting job.
local function pointer_to(job)
  if job.key == '' then
    return pointer(claim_band(job), job.due, job)
  end
  local head = lane_of(job.key).head
  return pointed_at(head) == job.handle and head or pointer(BEHIND, job.due, job)
end

-- Takes out a job that waits or runs.
local function delist(job, was_running)
  delete(job)
  queue.live = queue.live - 1
  if job.expires > 0 then
    put(EXPIRIES, job.handle, false)
  end
  if was_running then
    queue.running = queue.running - 1
    put(RUNNING, job.handle, false)
  else
    put(DUE, pointer_to(job), false)
  end
  if job.key ~= '' then
    put(LANES, lane_member(job), false)
    leave_lane(lane_of(job.key), job.handle, was_running)
  end
end

local function has_expired(job, time)
  return job.expires > 0 and job.expires <= time
end

local function bury_expired(job)
  delist(job, false)
  note_error(job, job.expires, 'expired', false)
  add_ended(job, DEAD, job.expires)
end

-- A successor lies in its forerunner's record. Its pointer is there so that it is counted and listed.
local function successor_of(job)
  return job.successor and decode(job.handle, job.successor)
end

-- Returns the job's successor, if it had one. The caller saves the job.
local function take_successor(job)
  local successor = successor_of(job)
  if successor then
    put(DUE, pointer(SUCCESSOR, successor.due, successor), false)
    job.successor = nil
  end
  return successor
end

local function set_successor(job, successor)
  job.successor = encode(successor)
  put(DUE, pointer(SUCCESSOR, successor.due, successor), '0')
  save(job)
end
