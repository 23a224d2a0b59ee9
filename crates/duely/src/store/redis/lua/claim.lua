-- Taking due jobs and leasing them. The twin of engine/claim.rs.
--
-- Takes from due.lua: SUSPECT, HIGH, LOW, BEHIND, POINTER, COUNT, pointer, pointed_at, before,
--   put_size, put_pack, cutter, front, first_time.
-- Takes from records.lua: RECORD, INLINE, BY_DUE, RETURNED, encode, load_named_job, save,
--   payload_apart.
-- Takes from lanes.lua: lane_of, lane_member, read_lane_member, lane_front.
-- Takes from leases.lua: PLACE, put_lease, index_lease.
-- Takes from rate.lua: load_usage, allowance, note_starts, trim_starts.
-- Gives: claim.

-- A filed job costs ten times a packed one, here and when it is settled.
local MAX_JOBS, MAX_FILED, MAX_BYTES = 1000, 500, 2 * 1024 * 1024

-- The claim so far: its `members`, and at each pointer's index its job's record in `records`, paired
-- with any payload that lies apart. It holds `jobs` jobs, `filed` of them not counting followers,
-- and may hold `most`.
local taken = { members = {}, records = {}, jobs = 0, filed = 0, bytes = 0, most = MAX_JOBS }

local function is_full()
  return taken.jobs >= taken.most or taken.bytes >= MAX_BYTES
end

local function with_payload(record, serial, size)
  return size > INLINE and { record, payload_apart(serial, size) } or record
end

-- Returns the job's key.
local function take_pointer(member, record)
  local is_whole, serial, _, _, _, _, _, _, _, _, size, key = pcall(read, RECORD, record)
  if not is_whole then
    return take_pointer(member, encode(load_named_job(pointed_at(member))))
  end
  local index = #taken.members + 1
  taken.members[index] = member
  taken.records[index] = with_payload(record, serial, size)
  taken.jobs = taken.jobs + 1
  taken.bytes = taken.bytes + #record + (size > INLINE and size or 0)
  return key
end

-- Takes up to `room` jobs of a pack, and leaves the rest as a pack of their own. Returns how many.
local function take_pack(member, count, room)
  if count > 1 then
    put_size(member, false)
  end
  if count > room then
    local cut = cutter(member)
    member = cut(room)
    put_pack(cut(count - room))
    count = room
  end
  taken.members[#taken.members + 1] = member
  taken.jobs = taken.jobs + count
  taken.bytes = taken.bytes + #member
  return count
end

-- Jobs that fail or lapse come back in the order of their ranks. A batch is in due order, which may
-- be another; its jobs are then ranked anew, so that it would come back as it left.
local function rank_anew(first_index)
  for index = first_index, #taken.members do
    local job = load_named_job(pointed_at(taken.members[index]))
    if job.standing == BY_DUE then
      put(LANES, lane_member(job), false)
      job.standing = RETURNED
      job.rank = take_serials(1)
      put(LANES, lane_member(job), '0')
      save(job)
      taken.members[index] = pointer(BEHIND, job.due, job)
      taken.records[index] = with_payload(encode(job), job.serial, job.size)
    end
  end
end

-- Takes up to `count` jobs that are due behind the head that was taken last.
local function take_followers(key, count)
  local head_index = #taken.members
  local members = lane_front(key, min(count, taken.most - taken.jobs) + 1)
  local _, last_rank = read_lane_member(key, members[1] or damaged('key'))
  local is_in_order = true
  for i = 2, #members do
    local _, rank, band, due, handle = read_lane_member(key, members[i])
    if is_full() or due > now or band == SUSPECT then
      break
    end
    local member = pack(POINTER, BEHIND, due, rank, 0, handle)
    take_pointer(member, get(JOBS, handle))
    put(DUE, member, false)
    local lane = lane_of(key)
    lane.followers = lane.followers + 1
    is_in_order = is_in_order and rank > last_rank
    last_rank = rank
  end
  if not is_in_order then
    rank_anew(head_index)
  end
end

-- Takes up to `want` due jobs from a band, each with its followers. Returns how many, without those.
local function take_due(band, want, followers)
  if want == 0 or is_full() or taken.filed >= MAX_FILED then
    return 0
  end
  local members = front(before(band, 0), before(band, now + 1), want, MAX_FILED - taken.filed)
  local handles = {}
  for i = 1, #members do
    if byte(members[i], COUNT) == 0 then
      handles[#handles + 1] = pointed_at(members[i])
    end
  end
  local records = get_all(JOBS, handles)

  local count, filed, last_member = 0, 0, nil
  for i = 1, #members do
    local room = min(want - count, taken.most - taken.jobs)
    if room == 0 or taken.bytes >= MAX_BYTES then
      break
    end
    last_member = members[i]
    local packed = byte(last_member, COUNT)
    if packed > 0 then
      count = count + take_pack(last_member, packed, room)
    else
      count = count + 1
      filed = filed + 1
      local key = take_pointer(last_member, records[filed])
      if followers > 0 and key ~= '' then
        take_followers(key, followers)
      end
    end
  end
  if last_member then
    -- Before the buffered writes, one of which may be the rest of a pack.
    call('ZREMRANGEBYLEX', DUE, before(band, 0), '[' .. last_member)
  end
  taken.filed = taken.filed + filed
  return count
end

-- Leases members, and returns the token followed by each member and each pointer's record.
local function add_lease(members, records, worker, deadline)
  local token = pack('>I7', take_serials(1))
  local answer, marks, slots, holders = { token }, {}, 0, {}
  local last_pack_in = {}
  for i = 1, #members do
    local member = members[i]
    answer[#answer + 1] = member
    if records[i] then
      answer[#answer + 1] = records[i]
      marks[i] = 'f'
      slots = slots + 1
      holders[#holders + 1] = pointed_at(member)
      holders[#holders + 1] = pack('>c7I2', token, slots)
    else
      local count = byte(member, COUNT)
      marks[i] = count == 1 and 'p' or ('p'):rep(count)
      slots = slots + count
      last_pack_in[byte(member)] = member
    end
  end

  if queue.running == 0 then
    queue.claimed_due = 0
  end
  local spans = ''
  for _, member in pairs(last_pack_in) do
    spans = spans .. sub(member, 1, PLACE)
    queue.claimed_due = max(queue.claimed_due, (read('>I6', member, 2)))
  end
  put_lease(token, spans, worker, table.concat(marks))
  index_lease(token, spans, '0')
  put(CLAIMED, token, cmsgpack.pack(members))
  put(DEADLINES, token, deadline)
  write(RUNNING)
  call_with('HSET', RUNNING, holders)
  queue.running = queue.running + slots
  return answer
end

local function lease_taken(request)
  if taken.jobs == 0 then
    return {}
  end
  local deadline = soon + request.length
  tidy_by(deadline)
  -- If this worker dies, another must be awake to see the lease lapse.
  wake_by(deadline)
  if not request.lease_each then
    return { add_lease(taken.members, taken.records, request.worker, deadline) }
  end
  local answers = {}
  for i, member in ipairs(taken.members) do
    if taken.records[i] then
      answers[#answers + 1] = add_lease({ member }, { taken.records[i] }, request.worker, deadline)
    else
      local cut = cutter(member)
      for _ = 1, byte(member, COUNT) do
        answers[#answers + 1] = add_lease({ cut(1) }, {}, request.worker, deadline)
      end
    end
  end
  return answers
end

-- Fills in the answer, and returns when a claim is next worth making.
local function claim(request, answer)
  local usage = load_usage()
  taken.most = min(allowance(usage), MAX_JOBS)
  local want = min(request.max, taken.most)
  if request.suspect then
    want = want - take_due(SUSPECT, min(want, 1), 0)
  end
  for band = HIGH, LOW do
    want = want - take_due(band, want, request.followers)
  end
  if rules.rate[1] and taken.jobs > 0 then
    note_starts(usage, soon, taken.jobs)
    trim_starts(usage.last)
  end

  local next_suspect = first_time(SUSPECT, SUSPECT)
  local next_other = first_time(HIGH, LOW)
  -- What was claimed in this very call is no reason to wake anyone.
  queue.wake_at = max(queue.wake_at, min(next_other, next_suspect, queue.tidy_at))
  answer.leases = lease_taken(request)

  local _, next_start = allowance(usage)
  answer.throttled = next_start > 0 and next_other <= now
  answer.suspects = next_suspect <= now
  -- A caller that may not take a suspect now will ask when it may.
  local waits_for_leave = answer.suspects and not request.suspect
  local next_due = waits_for_leave and next_other or min(next_other, next_suspect)
  return max(next_due, next_start)
end
