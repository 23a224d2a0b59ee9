-- Keys. LANES orders all the unfinished jobs of each key, KEYED holds each key's lane, and PACED
-- lists the keys whose lanes remember a hold or an attempt. The twin of engine/lanes.rs.
--
-- Only a lane's head can be claimed. The others wait in the BEHIND band, as does a first job that
-- the key's limits hold back; a timer in GATES then says when to look again.
--
-- So that a claim need not write the lane, `head` keeps its pointer while that job runs. `followers`
-- counts the other running jobs.
--
-- Takes from due.lua: BEHIND, POINTER, pointer, pointed_at.
-- Takes from records.lua: BY_DUE, load_named_job, claim_band.
-- Takes from freeze.lua: frozen_until, is_frozen.
-- Takes from ends.lua: end_back, drop_chunks, add_end.
-- Gives: LANE_MEMBER, is_paced, decode_lane, load_lanes, lane_of, turn_of, lane_member,
--   read_lane_member, lane_front, keys_from, is_running, largest, allowed_at, advance_lanes,
--   save_lanes.

local LANE, LANE_MEMBER = '>I4I2I6I6I2c0', '>sI6I7BI6c0'
local WHOLE_LANE = LANE .. 'c0'

-- The lanes that this script has loaded and not yet saved, by key; their keys in order; and those
-- of the keys that are in PACED.
local lanes, open_keys, was_paced = {}, {}, {}

local function is_paced(lane)
  return lane.hold > 0 or lane.ends ~= ''
end

-- A ninth field would double the table.
local function decode_lane(record)
  local lane = {
    jobs = 0, followers = 0, hold = 0, gate = 0, head = '', ends = '',
    -- Its head may no longer be the right job.
    must_advance = false,
    -- However many jobs of a batch end in one call, they count once against the key's limits.
    attempt_ended = false,
  }
  if record then
    local is_whole, at
    is_whole, lane.jobs, lane.followers, lane.hold, lane.gate, lane.head, at = pcall(read, LANE, record)
    if not is_whole then
      damaged('key')
    end
    if at <= #record then
      lane.ends = sub(record, at)
    end
  end
  return lane
end

local function open_lane(key, record)
  local lane = decode_lane(record)
  lanes[key] = lane
  open_keys[#open_keys + 1] = key
  if is_paced(lane) then
    was_paced[key] = true
  end
  return lane
end

-- Reads many lanes with one command, so that `lane_of` need not.
local function load_lanes(keys)
  local records = get_all(KEYED, keys)
  for i = 1, #keys do
    if not lanes[keys[i]] then
      open_lane(keys[i], records[i])
    end
  end
end

local function lane_of(key)
  return lanes[key] or open_lane(key, get(KEYED, key))
end

-- A lane is ordered by this, and then by rank.
local function turn_of(job)
  return job.standing == BY_DUE and job.due or 0
end

local function lane_member(job)
  return pack(LANE_MEMBER, job.key, turn_of(job), job.rank, claim_band(job), job.due, job.handle)
end

-- Returns its turn, rank, claim band, due time and handle.
local function read_lane_member(key, member)
  local turn, rank, band, due, at = read('>I6I7BI6', member, #key + 2)
  return turn, rank, band, due, sub(member, at)
end

-- The members of a lane's first jobs.
local function lane_front(key, count)
  return range(LANES, '[' .. key .. '\0', '(' .. key .. '\1', count)
end

-- Up to `limit` keys that have jobs, in byte order, starting at `from`.
local function keys_from(from, limit)
  local keys = {}
  while #keys < limit do
    local member = range(LANES, '[' .. from, '+', '1')[1]
    if not member then
      break
    end
    keys[#keys + 1] = read('s', member)
    from = keys[#keys] .. '\1'
  end
  return keys
end

local function is_running(lane)
  return lane.followers > 0 or (lane.head ~= '' and get(RUNNING, pointed_at(lane.head)))
end

-- Each of a rate's windows is a limit and a length. Returns the largest of each.
local function largest(windows)
  local limit, length = 0, 0
  for i = 1, #windows do
    limit = max(limit, windows[i][1])
    length = max(length, windows[i][2])
  end
  return limit, length
end

-- When the key's hold and limits next let it start a job.
local function allowed_at(key, lane)
  if lane.ends == '' then
    return lane.hold
  end
  local allowed = max(lane.hold, end_back(key, lane.ends, 1) + rules.key_gap)
  for _, window in ipairs(rules.key_rate) do
    -- The window is full until the attempt that many back has left it.
    local oldest = end_back(key, lane.ends, window[1])
    if oldest then
      allowed = max(allowed, oldest + window[2])
    end
  end
  return min(allowed, LATEST)
end

-- When its past stops mattering, so that an empty lane can be deleted.
local function forgotten_at(key, lane)
  if lane.ends == '' then
    return lane.hold
  end
  local _, longest = largest(rules.key_rate)
  local last_end = end_back(key, lane.ends, 1)
  return min(max(allowed_at(key, lane), last_end + longest), LATEST)
end

-- Remembers that an attempt ended, and forgets the ends that no limit looks at.
local function note_end(key, lane)
  local limit, longest = largest(rules.key_rate)
  local needed = max(limit, min(rules.key_gap, 1))
  if needed > 0 or lane.ends ~= '' then
    lane.ends = add_end(key, lane.ends, needed, now - longest)
  end
end

-- Has the lane looked at again at this time, if that is still to come.
local function set_gate(key, lane, time)
  if time > now then
    put(GATES, key, time)
    lane.gate = time
    tidy_by(time)
  elseif lane.gate > 0 then
    put(GATES, key, false)
    lane.gate = 0
  end
end

-- Makes the lane's first job its head, unless the key must wait. For a new head, it returns the
-- pointer that the job has had until now, and leaves it to the caller to swap the two in DUE.
local function advance(key, lane)
  local first = lane_front(key, '1')[1] or damaged('key')
  local _, rank, band, due, handle = read_lane_member(key, first)
  -- An operator who moves the first job ends the key's hold.
  if lane.moved and lane.moved[rank] then
    lane.hold = min(lane.hold, lane.moved[rank])
  end
  local opens_at = allowed_at(key, lane)
  if queue.freezes ~= '' then
    opens_at = max(opens_at, frozen_until(key))
  end
  local is_open = opens_at <= now
  set_gate(key, lane, opens_at)
  -- It joins the queue now, not at its due time, or a deep key would starve the others.
  local joins_at = due > now and due or now

  if lane.head ~= '' then
    local is_first = pointed_at(lane.head) == handle
    -- A head is filed later than `joins_at` only if the clock has since gone back.
    if is_open and is_first and read('>I6', lane.head, 2) <= joins_at then
      return nil
    end
    local head = load_named_job(pointed_at(lane.head))
    put(DUE, lane.head, false)
    put(DUE, pointer(BEHIND, head.due, head), '0')
    lane.head = ''
  end
  if not is_open then
    wake_by(opens_at)
  elseif is_frozen() then
    -- A bulk action walks the jobs by their places, and would miss one that changed place. Gates
    -- stay shut until it ends, and then this one opens.
    put(GATES, key, now)
    lane.gate = now
    tidy_by(frozen_until(''))
  else
    lane.head = pack(POINTER, band, joins_at, rank, 0, handle)
    wake_by(joins_at)
    return pack(POINTER, BEHIND, due, rank, 0, handle)
  end
end

-- Gives each lane that has changed its right head.
local function advance_lanes()
  local old_pointers, heads, count = {}, {}, 0
  for i = 1, #open_keys do
    local key = open_keys[i]
    local lane = lanes[key]
    if lane.must_advance and not is_running(lane) then
      if lane.attempt_ended then
        note_end(key, lane)
      end
      if lane.jobs == 0 then
        set_gate(key, lane, forgotten_at(key, lane))
      else
        local old_pointer = advance(key, lane)
        if old_pointer then
          count = count + 1
          old_pointers[count] = old_pointer
          heads[2 * count - 1] = '0'
          heads[2 * count] = lane.head
        end
      end
      lane.must_advance = false
      lane.attempt_ended = false
    end
  end
  if count > 0 then
    write(DUE)
    call_with('ZREM', DUE, old_pointers)
    call_with('ZADD', DUE, heads)
    queue.promoted_at = max(queue.promoted_at, now)
  end
end

local function save_lanes()
  if not open_keys[1] then
    return
  end
  advance_lanes()
  local fields, count = {}, 0
  for i = 1, #open_keys do
    local key = open_keys[i]
    local lane = lanes[key]
    local is_kept = lane.jobs > 0 or lane.gate > 0
    if is_kept then
      fields[count + 1] = key
      fields[count + 2] = pack(WHOLE_LANE, lane.jobs, lane.followers, lane.hold, lane.gate,
        #lane.head, lane.head, lane.ends)
      count = count + 2
    else
      put(KEYED, key, false)
      if lane.ends ~= '' then
        drop_chunks(key, lane.ends)
      end
    end
    local stays_paced = is_kept and is_paced(lane)
    if stays_paced and not was_paced[key] then
      put(PACED, key, '0')
    elseif was_paced[key] and not stays_paced then
      put(PACED, key, false)
    end
  end
  write(KEYED)
  call_with('HSET', KEYED, fields)
  lanes = {}
  open_keys = {}
  was_paced = {}
end
