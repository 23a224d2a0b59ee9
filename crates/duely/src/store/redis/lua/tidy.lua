-- All that happens because time has passed. The twin of engine/tidy.rs.
--
-- Takes from due.lua: before.
-- Takes from records.lua: forget.
-- Takes from freeze.lua: frozen_until, is_frozen.
-- Takes from lanes.lua: load_lanes, lane_of, keys_from, advance_lanes, save_lanes.
-- Takes from history.lua: DONE, SPENT, retention, remove_ended, load_indexed.
-- Takes from leases.lua: CLOSED, load_lease, set_mark, save_leases.
-- Takes from lookup.lua: STEP, bury_all_expired.
-- Takes from settle.lua: retire, lapse, job_at.
-- Takes from rate.lua: last_start, trim_starts.
-- Gives: tidy.

-- Ends the attempts of the jobs whose leases have run out.
local function recover()
  local count = 0
  for _, token in ipairs(ask('ZRANGEBYSCORE', DEADLINES, '-inf', now, 'LIMIT', '0', STEP)) do
    local lease = load_lease(token) or damaged('lease')
    for slot, mark in ipairs(lease.marks) do
      if mark ~= CLOSED then
        lapse(job_at(lease, slot))
        set_mark(lease, slot, CLOSED)
        count = count + 1
      end
    end
    if count >= STEP then
      break
    end
  end
end

local function trim_history(band)
  local kept_from = max(now - retention(band) + 1, 0)
  for _, member in ipairs(range(HISTORY, before(band, 0), before(band, kept_from), STEP)) do
    local job = load_indexed(member)
    put(HISTORY, member, false)
    if job then
      remove_ended(job)
      if band == DONE then
        -- Its id may have to stay taken for longer.
        retire(job, job.ended_at)
      else
        forget(job)
      end
    end
  end
end

-- Has the lanes whose gate has come looked at again.
local function open_gates()
  local keys = ask('ZRANGEBYSCORE', GATES, '-inf', now, 'LIMIT', '0', STEP)
  load_lanes(keys)
  for _, key in ipairs(keys) do
    local lane = lane_of(key)
    put(GATES, key, false)
    lane.gate = 0
    lane.must_advance = true
  end
end

-- Has the next lanes of a review looked at again.
local function continue_review()
  local keys = keys_from(queue.review_after .. '\1', STEP)
  load_lanes(keys)
  for _, key in ipairs(keys) do
    lane_of(key).must_advance = true
  end
  queue.review_after = keys[STEP] or false
end

local function first_timer(key)
  return tonumber(ask('ZRANGE', key, '0', '0', 'WITHSCORES')[2]) or NEVER
end

local function plan_next_tidy()
  if queue.review_after then
    tidy_by(0)
  end
  tidy_by(first_timer(DEADLINES))
  tidy_by(first_timer(EXPIRIES))
  tidy_by(max(first_timer(GATES), frozen_until('')))
  for band = DONE, SPENT do
    local first = range(HISTORY, before(band, 0), before(band, NEVER), '1')[1]
    if first then
      tidy_by(read('>I6', first, 2) + retention(band))
    end
  end
end

-- Takes one step, if any is due. While more is left, `tidy_at` stays in the past.
local function tidy()
  if queue.promoted_at > now then
    -- The clock has gone back, so heads are filed at a time that has not come. Every lane is reviewed.
    queue.promoted_at = now
    queue.review_after = ''
    tidy_by(0)
  end
  if queue.tidy_at > now then
    advance_lanes()
    return
  end
  queue.tidy_at = NEVER
  save_leases()
  save_lanes()

  recover()
  bury_all_expired()
  trim_history(DONE)
  trim_history(SPENT)
  trim_starts(last_start())
  if not is_frozen() then
    open_gates()
  end
  if queue.review_after then
    continue_review()
  end

  save_leases()
  save_lanes()
  plan_next_tidy()
end
