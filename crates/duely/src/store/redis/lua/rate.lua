-- The queue's `rate`: how many jobs may start in each window. The twin of engine/rate.rs.
--
-- STARTS has a member for each claim: its time, the jobs that started before it, and its own. So a
-- window's starts are a difference, and need no sum.
--
-- Takes from lanes.lua: largest.
-- Takes from lookup.lua: STEP.
-- Gives: last_start, load_usage, allowance, note_starts, trim_starts.

local START = '>I6I6I2'

local function decode_start(member)
  if member then
    local at, earlier, count = read(START, member)
    return { at = at, earlier = earlier, count = count }
  end
end

local function last_start()
  return decode_start(ask('ZRANGE', STARTS, '-1', '-1')[1])
end

-- A bound for `range` that lies before the starts of a window of this length.
local function window_start(length)
  return pack('>c1I6', '[', max(now - length + 1, 0))
end

-- The starts that the queue's windows hold now: the `last`, their `total`, and for each window the
-- `oldest` in it.
local function load_usage()
  local usage = { oldest = {}, total = 0 }
  usage.last = rules.rate[1] and last_start()
  if usage.last then
    usage.total = usage.last.earlier + usage.last.count
    for i, window in ipairs(rules.rate) do
      usage.oldest[i] = decode_start(range(STARTS, window_start(window[2]), '+', '1')[1])
    end
  end
  return usage
end

-- Returns how many jobs may start now, and when one may if none may now, or else 0.
local function allowance(usage)
  local allowed, next_start = math.huge, 0
  for i, window in ipairs(rules.rate) do
    local oldest = usage.oldest[i]
    local left = window[1] - (oldest and usage.total - oldest.earlier or 0)
    allowed = min(allowed, max(left, 0))
    if oldest and left <= 0 then
      next_start = max(next_start, min(oldest.at + window[2], LATEST))
    end
  end
  return allowed, next_start
end

local function note_starts(usage, at, count)
  -- Never before the last, even if the clock has gone back, so that both orders agree.
  at = usage.last and max(usage.last.at, at) or at
  local start = { at = at, earlier = usage.total, count = count }
  put(STARTS, pack(START, at, usage.total, count), '0')
  usage.last = start
  usage.total = usage.total + count
  for i = 1, #rules.rate do
    usage.oldest[i] = usage.oldest[i] or start
  end
end

-- Deletes starts that have left every window, and sees that the rest will be in time.
local function trim_starts(last)
  if not last then
    return
  end
  local _, longest = largest(rules.rate)
  local too_old = range(STARTS, '-', window_start(longest), STEP)
  for _, member in ipairs(too_old) do
    put(STARTS, member, false)
  end
  if #too_old == STEP then
    tidy_by(now)
  elseif last.at + longest > now then
    tidy_by(last.at + longest)
  end
end
