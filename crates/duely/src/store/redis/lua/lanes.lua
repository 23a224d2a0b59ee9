-- Keys. LANES orders all the unfinished jobs of each key, and KEYED holds each key's state.
--
-- Only a lane's head can be claimed. The others wait in the BEHIND band, as does a first job that
-- the key's limits hold back; a timer in GATES then says when to look again.

local LANE = '>I4I2I6I6I2c0'

local lanes = {}

local function decode_lane(key, record)
  if not record then
    return { key = key, jobs = 0, followers = 0, hold = 0, gate = 0, head = '', ends = '' }
  end
  local count, followers, hold, gate, head, at = read(LANE, record)
  return { key = key, jobs = count, followers = followers, hold = hold, gate = gate, head = head, ends = record:sub(at) }
end

local function load_lanes(keys)
  for i, record in ipairs(get_all(KEYED, keys)) do
    lanes[keys[i]] = lanes[keys[i]] or decode_lane(keys[i], record)
  end
end

local function lane_of(key)
  lanes[key] = lanes[key] or decode_lane(key, get(KEYED, key))
  return lanes[key]
end

-- A job that holds its lane sorts before all others.
local function turn_of(job)
  return job.holds == 1 and 0 or job.due
end

local function lane_member(job)
  return pack('>sI6I7BI6c0', job.key, turn_of(job), job.serial, band_of(job), job.due, job.handle)
end

-- Returns its turn, serial, band, due time and handle.
local function read_lane_member(key, member)
  local turn, job_serial, band, due, at = read('>I6I7BI6', member, #key + 2)
  return turn, job_serial, band, due, member:sub(at)
end

local function lane_front(key, count, from)
  return ask('ZRANGEBYLEX', LANES, from or '[' .. key .. '\0', '(' .. key .. '\1', 'LIMIT', '0', count)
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
  local last = ended_at(lane, 1)
  local allowed = max(lane.hold, last and last + rules.key_gap or 0)
  local forgotten = allowed
  for _, window in ipairs(last and rules.key_rate or {}) do
    local oldest = ended_at(lane, window[1])
    allowed = max(allowed, oldest and oldest + window[2] or 0)
    forgotten = max(forgotten, last + window[2])
  end
  return min(allowed, LATEST), min(forgotten, LATEST)
end

local function note_end(lane)
  local keep = rules.key_gap > 0 and 1 or 0
  for _, window in ipairs(rules.key_rate) do
    keep = max(keep, window[1])
  end
  lane.ends = keep > 0 and (lane.ends .. pack('>I6', soon)):sub(-6 * keep) or ''
end

local function set_gate(lane, time)
  if time > 0 then
    set_timer(GATES, lane.key, time)
  elseif lane.gate > 0 then
    put(GATES, lane.key, false)
  end
  lane.gate = time
end

-- Makes the right job the head, or none.
local function advance(lane)
  if lane.ran then
    note_end(lane)
  end
  local allowed, forgotten = lane_times(lane)
  if lane.jobs == 0 then
    return set_gate(lane, forgotten > now and forgotten or 0)
  end
  local _, first_serial, band, due, handle = read_lane_member(lane.key, lane_front(lane.key, '1')[1])
  if lane.head ~= '' and (allowed > now or pointed_at(lane.head) ~= handle) then
    local old = load_job(pointed_at(lane.head))
    put(DUE, lane.head, false)
    put(DUE, pointer(BEHIND, old.due, old), '0')
    lane.head = ''
  end
  if lane.head == '' and allowed <= now then
    -- It joins the queue now, not at its due time, or a deep key would starve the others.
    local first, time = { serial = first_serial, handle = handle }, max(due, now)
    lane.head = pointer(band, time, first)
    put(DUE, pointer(BEHIND, due, first), false)
    put(DUE, lane.head, '0')
    wake_at = min(wake_at, time)
  elseif allowed > now then
    wake_at = min(wake_at, allowed)
  end
  set_gate(lane, allowed > now and allowed or 0)
end

local function save_lanes()
  for key, lane in pairs(lanes) do
    if lane.moved and not is_busy(lane) then
      advance(lane)
    end
    local idle = lane.jobs == 0 and lane.gate == 0
    put(KEYED, key, not idle and
      pack(LANE .. 'c0', lane.jobs, lane.followers, lane.hold, lane.gate, #lane.head, lane.head, lane.ends))
  end
  lanes = {}
end
