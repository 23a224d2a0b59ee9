-- Keys. LANES orders all the unfinished jobs of each key, and KEYED holds each key's state.
--
-- Only a lane's head can be claimed. The others wait in the BEHIND band, as does a first job that
-- the key's limits hold back; a timer in GATES then says when to look again.

local LANE, LANE_MEMBER = '>I4I2I6I6I2c0', '>sI6I7BI6c0'
local WHOLE_LANE = LANE .. 'c0'

-- The lanes that this script has touched and not yet saved, by key; and their keys in order.
local lanes, touched = {}, {}

-- `moved` says that its head may have changed, and `ran` that an attempt has ended. A ninth field
-- would double the table.
local function decode_lane(record)
  local count, followers, hold, gate, head, ends, at = 0, 0, 0, 0, '', ''
  if record then
    count, followers, hold, gate, head, at = read(LANE, record)
    ends = at > #record and '' or sub(record, at)
  end
  return {
    jobs = count, followers = followers, hold = hold, gate = gate, head = head, ends = ends,
    moved = false, ran = false,
  }
end

local function touch_lane(key, record)
  local lane = decode_lane(record)
  lanes[key], touched[#touched + 1] = lane, key
  return lane
end

local function load_lanes(keys)
  local records = get_all(KEYED, keys)
  for i = 1, #keys do
    if not lanes[keys[i]] then
      touch_lane(keys[i], records[i])
    end
  end
end

local function lane_of(key)
  return lanes[key] or touch_lane(key, get(KEYED, key))
end

-- A job that holds its lane sorts before all others.
local function turn_of(job)
  return job.holds == 1 and 0 or job.due
end

local function lane_member(job)
  return pack(LANE_MEMBER, job.key, turn_of(job), job.serial, band_of(job), job.due, job.handle)
end

-- Returns its turn, serial, band, due time and handle.
local function read_lane_member(key, member)
  local turn, job_serial, band, due, at = read('>I6I7BI6', member, #key + 2)
  return turn, job_serial, band, due, sub(member, at)
end

local function lane_front(key, count, from)
  write(LANES)
  return call('ZRANGEBYLEX', LANES, from or '[' .. key .. '\0', '(' .. key .. '\1', 'LIMIT', '0', count)
end

local function is_busy(lane)
  return lane.followers > 0 or (lane.head ~= '' and get(RUNNING, pointed_at(lane.head)))
end

-- When the attempt that ended `back` attempts ago did so.
local function ended_at(lane, back)
  return 6 * back <= #lane.ends and (read('>I6', lane.ends, #lane.ends - 6 * back + 1)) or nil
end

-- When the key may next start a job, and when its past stops mattering.
local function lane_times(lane)
  if lane.ends == '' then
    return lane.hold, lane.hold
  end
  local last = ended_at(lane, 1)
  local allowed = max(lane.hold, last + rules.key_gap)
  local forgotten = allowed
  for _, window in ipairs(rules.key_rate) do
    local oldest = ended_at(lane, window[1])
    allowed = max(allowed, oldest and oldest + window[2] or 0)
    forgotten = max(forgotten, last + window[2])
  end
  return min(allowed, LATEST), min(forgotten, LATEST)
end

-- Remembers that an attempt ended, and forgets the ends that no limit looks at.
local function note_end(lane)
  local keep, longest = min(rules.key_gap, 1), 0
  for _, window in ipairs(rules.key_rate) do
    keep, longest = max(keep, window[1]), max(longest, window[2])
  end
  local from = max(#lane.ends - 6 * (keep - 1), 0) + 1
  while from < #lane.ends and read('>I6', lane.ends, from) + longest < now do
    from = from + 6
  end
  lane.ends = keep > 0 and sub(lane.ends, from) .. pack('>I6', soon) or ''
end

local function set_gate(key, lane, time)
  if time > 0 then
    set_timer(GATES, key, time)
  elseif lane.gate > 0 then
    put(GATES, key, false)
  end
  lane.gate = time
end

-- Makes the right job the head, or none. Returns the pointer that a new head had until now.
local function advance(key, lane)
  if lane.ran and (rules.key_gap > 0 or rules.key_rate[1] or lane.ends ~= '') then
    note_end(lane)
  end
  local allowed, forgotten = lane_times(lane)
  if lane.jobs == 0 then
    return set_gate(key, lane, forgotten > now and forgotten or 0)
  end
  local _, first_serial, band, due, handle = read_lane_member(key, lane_front(key, '1')[1])
  if lane.head ~= '' and (allowed > now or pointed_at(lane.head) ~= handle) then
    local old = load_job(pointed_at(lane.head))
    put(DUE, lane.head, false)
    put(DUE, pointer(BEHIND, old.due, old), '0')
    lane.head = ''
  end
  if allowed > now or lane.gate > 0 then
    set_gate(key, lane, allowed > now and allowed or 0)
  end
  if allowed > now then
    wake_at = min(wake_at, allowed)
  elseif lane.head == '' then
    -- It joins the queue now, not at its due time, or a deep key would starve the others.
    local time = due > now and due or now
    lane.head = pack(POINTER, band, time, first_serial, 0, handle)
    wake_at = time < wake_at and time or wake_at
    return pack(POINTER, BEHIND, due, first_serial, 0, handle)
  end
end

local function save_lanes()
  local saved, count, behind, heads, promoted = {}, 0, {}, {}, 0
  for i = 1, #touched do
    local key = touched[i]
    local lane = lanes[key]
    local was = lane.moved and not is_busy(lane) and advance(key, lane)
    if was then
      promoted = promoted + 1
      behind[promoted], heads[2 * promoted - 1], heads[2 * promoted] = was, '0', lane.head
    end
    if lane.jobs == 0 and lane.gate == 0 then
      put(KEYED, key, false)
    else
      saved[count + 1], saved[count + 2], count = key,
        pack(WHOLE_LANE, lane.jobs, lane.followers, lane.hold, lane.gate, #lane.head, lane.head, lane.ends), count + 2
    end
  end
  write(KEYED)
  call_with('HSET', KEYED, saved)
  if promoted > 0 then
    write(DUE)
    call_with('ZREM', DUE, behind)
    call_with('ZADD', DUE, heads)
  end
  lanes, touched = {}, {}
end
