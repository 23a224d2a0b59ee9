-- Counts jobs.
--
-- ARGV: the clock; the horizons. Returns the waiting jobs due by each horizon; then all waiting,
-- running, dead and done jobs, the first due time, the next start, paused, and untidy.

local function waiting_before(time)
  local count = 0
  for band = SUSPECT, BEHIND do
    count = count + ask('ZLEXCOUNT', DUE, before(band, 0), before(band, time))
  end
  for size = 2, ask('EXISTS', SIZES) * PACK_JOBS do
    count = count + (size - 1) * call('ZLEXCOUNT', SIZES, before(size, 0), before(size, time))
  end
  return count
end

local function ended(state)
  return ask('ZLEXCOUNT', HISTORY, before(state, 0), before(state, NEVER))
end

tidy()
local due_by = {}
for i = 2, #ARGV do
  due_by[i - 1] = waiting_before(now + ARGV[i] + 1)
end
local _, next_start = allowance()
return finish({
  due_by, waiting_before(NEVER), running, ended(DEAD), ended(DONE), first_time(SUSPECT, BEHIND),
  next_start, rules.paused and 1 or 0, tidy_at <= now and 1 or 0,
})
