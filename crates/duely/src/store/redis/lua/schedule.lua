-- Lists or changes a queue's schedules, or makes their ticks.
--
-- ARGV: the clock; the task; the task's own.
--
-- Takes from finish.lua: finish.
-- Takes from admit.lua: read_request, prefetch, admit.
-- Takes from schedules.lua: SCHEDULE_NAMES, TICKS, load_schedule, index_tick, save_schedule,
--   find_first_tick, change_schedule.

local MAX_BYTES = 2 * 1024 * 1024

-- The name, rule, job and cursor of each, as far as one reply may hold them.
local function schedule_rows(names)
  local rows, bytes = {}, 0
  for i, name in ipairs(names) do
    local schedule = load_schedule(name) or damaged('schedule')
    rows[i] = { name, schedule.rule, schedule.job, schedule.next }
    bytes = bytes + #schedule.job
    if bytes >= MAX_BYTES then
      break
    end
  end
  return rows
end

local tasks = { change = change_schedule }

-- Takes a limit.
function tasks.due()
  local names = {}
  for i, member in ipairs(range(TICKS, '-', pack('>c1I6', '(', now + 1), next_number())) do
    names[i] = sub(member, 7)
  end
  return schedule_rows(names)
end

-- Takes a limit, and the name to go on after.
function tasks.after()
  local limit = next_number()
  return schedule_rows(range(SCHEDULE_NAMES, '(' .. next_text(), '+', limit))
end

-- Takes ticks: each a name, a rule, the cursor before and after, and a job. It makes the job of each
-- that nobody else has, and returns the first tick that is left.
function tasks.tick()
  local requests = {}
  while has_arguments() do
    local tick = { name = next_text(), rule = next_text(), due = next_number(), next = next_number() }
    local request = read_request()
    local schedule = load_schedule(tick.name)
    if schedule and schedule.next == tick.due and schedule.rule == tick.rule then
      index_tick(schedule, false)
      schedule.next = tick.next
      save_schedule(schedule)
      requests[#requests + 1] = request
    end
  end
  prefetch(requests)
  for _, request in ipairs(requests) do
    admit(request, false)
  end
  find_first_tick()
  return queue.tick_at
end

return finish(tasks[next_text()]())
