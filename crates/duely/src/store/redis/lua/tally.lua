-- Counts jobs.
--
-- ARGV: the clock; the horizons. Returns the waiting jobs due by each horizon; then all waiting,
-- running, dead and done jobs, the first due time, the next start, paused, and untidy.
--
-- Takes from due.lua: SUSPECT, SUCCESSOR, PACK_JOBS, before, first_time.
-- Takes from history.lua: DEAD, DONE.
-- Takes from finish.lua: finish.
-- Takes from rate.lua: load_usage, allowance.
-- Takes from tidy.lua: tidy.

local function count_before(key, band, time)
  return ask('ZLEXCOUNT', key, before(band, 0), before(band, time))
end

local function waiting_before(time)
  local count = 0
  for band = SUSPECT, SUCCESSOR do
    count = count + count_before(DUE, band, time)
  end
  if ask('EXISTS', SIZES) == 1 then
    -- Each pack has been counted as one job.
    for size = 2, PACK_JOBS do
      count = count + (size - 1) * count_before(SIZES, size, time)
    end
  end
  return count
end

tidy()
local due_by = {}
while has_arguments() do
  due_by[#due_by + 1] = waiting_before(now + next_number() + 1)
end
local _, next_start = allowance(load_usage())
return finish({
  due_by,
  waiting_before(NEVER),
  queue.running,
  count_before(HISTORY, DEAD, NEVER),
  count_before(HISTORY, DONE, NEVER),
  first_time(SUSPECT, SUCCESSOR),
  next_start,
  rules.paused and 1 or 0,
  queue.tidy_at <= now and 1 or 0,
})
