-- The queue's rate, all that happens because time has passed, and a script's last step.

-- The most of each kind that one script tidies, so that it never holds the server for long.
local TIDY = 500

-- STARTS has a member for each claim under a rate: its time, the starts before it, and its own.
local function last_start()
  local last = ask('ZRANGE', STARTS, '-1', '-1')[1]
  if not last then
    return 0, 0
  end
  local time, earlier, count = read('>I6I6I2', last)
  return time, earlier + count
end

-- How many jobs may start now, and if none, when one may.
local function allowance()
  local left, next_start = math.huge, 0
  local _, total = 0, 0
  if rules.rate[1] then
    _, total = last_start()
  end
  for _, window in ipairs(rules.rate) do
    local from = pack('>c1I6', '[', max(now - window[2] + 1, 0))
    local first, time, earlier = ask('ZRANGEBYLEX', STARTS, from, '+', 'LIMIT', '0', '1')[1], 0, total
    if first then
      time, earlier = read('>I6I6', first)
    end
    left = min(left, window[1] - (total - earlier))
    if total - earlier >= window[1] then
      next_start = max(next_start, min(time + window[2], LATEST))
    end
  end
  return max(left, 0), next_start
end

local function trim_starts()
  local longest = 0
  for _, window in ipairs(rules.rate) do
    longest = max(longest, window[2])
  end
  ask('ZREMRANGEBYLEX', STARTS, '-', pack('>c1I6', '(', max(now - longest + 1, 0)))
  local last = last_start()
  if last > 0 then
    tidy_at = min(tidy_at, last + longest)
  end
end

local function note_starts(count)
  local last, total = last_start()
  put(STARTS, pack('>I6I6I2', max(soon, last), total, count), '0')
  trim_starts()
end

local function timers_due(key, limit)
  return ask('ZRANGEBYSCORE', key, '-inf', now, 'LIMIT', '0', limit)
end

local function expire()
  local handles = timers_due(EXPIRIES, TIDY)
  load_jobs(handles)
  for _, handle in ipairs(handles) do
    -- A running job stays, and gets its timer back if it is put back.
    put(EXPIRIES, handle, false)
    find(handle)
  end
end

local function recover()
  local count = 0
  for _, token in ipairs(timers_due(DEADLINES, TIDY)) do
    local lease = load_lease(token)
    for slot, mark in ipairs(lease.marks) do
      if mark ~= CLOSED then
        settle(job_at(lease, slot), Verdict.LAPSED, 0, 'its lease lapsed: the worker crashed, froze or lost the store')
        set_mark(lease, slot, CLOSED)
        count = count + 1
      end
    end
    if count >= TIDY then
      break
    end
  end
  save_leases()
end

local function trim_history(state)
  local from, to = before(state, 0), before(state, max(now - retention(state) + 1, 0))
  for _, member in ipairs(ask('ZRANGEBYLEX', HISTORY, from, to, 'LIMIT', '0', TIDY)) do
    local job = load_indexed(member)
    remove_ended(job)
    if state == DONE then
      retire(job, job.ended_at)
    else
      forget(job)
    end
  end
  local first = ask('ZRANGEBYLEX', HISTORY, from, before(state, NEVER), 'LIMIT', '0', '1')[1]
  if first then
    tidy_at = min(tidy_at, read('>I6', first, 2) + retention(state))
  end
end

local function tidy()
  if tidy_at <= now then
    tidy_at = NEVER
    recover()
    expire()
    local keys = timers_due(GATES, TIDY)
    load_lanes(keys)
    for _, key in ipairs(keys) do
      set_gate(key, lanes[key], 0)
      lanes[key].moved = true
    end
    trim_history(DONE)
    trim_history(SPENT)
    trim_starts()
    for _, key in ipairs({ DEADLINES, EXPIRIES, GATES }) do
      tidy_at = min(tidy_at, tonumber(ask('ZRANGE', key, '0', '0', 'WITHSCORES')[2]) or NEVER)
    end
  end
  save_lanes()
end

local function finish(result)
  save_lanes()
  save_leases()
  for i = 2, #KEYS do
    write(KEYS[i])
  end
  return reply(result)
end
