-- Taking due jobs and leasing them. The twin of sqlite/claim.rs.

-- A filed job costs ten times a packed one, here and when it is settled.
local MAX_JOBS, MAX_FILED, MAX_BYTES = 1000, 500, 2 * 1024 * 1024

-- The members taken, and for each pointer its job's record, paired with any payload that lies apart.
local taken, records, taken_jobs, taken_bytes = {}, {}, 0, 0

-- Returns the job's key.
local function take_pointer(member, record)
  local whole, job_serial, _, _, _, _, _, _, _, _, size, key = pcall(read, RECORD, record)
  if not whole then
    return take_pointer(member, encode(decode_filed(pointed_at(member), record or '')))
  end
  local index = #taken + 1
  taken[index], taken_jobs = member, taken_jobs + 1
  taken_bytes = taken_bytes + #record + (size > INLINE and size or 0)
  records[index] = size > INLINE and { record, payload_apart(job_serial, size) } or record
  return key
end

local function take_followers(key, count)
  local lane, members = lane_of(key), lane_front(key, count + 1)
  for i = 2, #members do
    local _, job_serial, band, due, handle = read_lane_member(key, members[i])
    if due > now or band == SUSPECT or taken_bytes >= MAX_BYTES then
      return
    end
    local member = pack(POINTER, BEHIND, due, job_serial, 0, handle)
    take_pointer(member, get(JOBS, handle))
    put(DUE, member, false)
    lane.followers = lane.followers + 1
  end
end

-- Takes up to `want` due jobs from a band, and followers while all are fewer than `most`. Returns
-- how many, followers aside, and how many of them were filed.
local function take(band, want, followers, most, max_filed)
  local members, handles = front(before(band, 0), before(band, now + 1), want, max_filed), {}
  for i = 1, #members do
    if byte(members[i], 15) == 0 then
      handles[#handles + 1] = pointed_at(members[i])
    end
  end
  local found, filed, count, last = get_all(JOBS, handles), 0, 0, nil
  for i = 1, #members do
    local room = min(want - count, most - taken_jobs)
    if room == 0 or taken_bytes >= MAX_BYTES then
      break
    end
    local member = members[i]
    local size = byte(member, 15)
    last = member
    if size == 0 then
      filed, count = filed + 1, count + 1
      local key = take_pointer(member, found[filed])
      if key ~= '' and followers > 0 and band ~= SUSPECT then
        take_followers(key, min(followers, most - taken_jobs))
      end
    else
      if size > 1 then
        put_size(member, false)
      end
      if size > room then
        local cut = cutter(member)
        member = cut(room)
        put_pack(cut(size - room))
        size = room
      end
      taken[#taken + 1], count = member, count + size
      taken_jobs, taken_bytes = taken_jobs + size, taken_bytes + #member
    end
  end
  if last then
    -- Before the buffered writes, one of which may be the rest of a pack.
    call('ZREMRANGEBYLEX', DUE, before(band, 0), '[' .. last)
  end
  return count, filed
end

-- Leases members, and returns the token followed by each member and each pointer's record.
local function add_lease(members, their_records, worker, length)
  local token = pack('>I7', take_serials(1))
  local answer, answers, marks, slots, holders, held = { token }, 1, {}, 0, {}, 0
  local first_due, last_due, first_serial, last_serial = NEVER, 0, serial, 0
  for i = 1, #members do
    local member = members[i]
    if their_records[i] then
      answer[answers + 1], answer[answers + 2], answers = member, their_records[i], answers + 2
      marks[i], slots = 'f', slots + 1
      holders[held + 1], holders[held + 2], held = pointed_at(member), pack('>c7I2', token, slots), held + 2
    else
      local _, due, last, count = read(HEAD, member)
      answer[answers + 1], answers = member, answers + 1
      marks[i], slots = count == 1 and 'p' or ('p'):rep(count), slots + count
      first_due, last_due = due < first_due and due or first_due, due > last_due and due or last_due
      first_serial = last - count < first_serial and last - count or first_serial
      last_serial = last > last_serial and last or last_serial
    end
  end
  local head = pack(LEASE, first_due, last_due, first_serial, last_serial, #worker, worker)
  put(LEASES, token, head .. table.concat(marks))
  put(CLAIMED, token, cmsgpack.pack(members))
  write(RUNNING)
  call_with('HSET', RUNNING, holders)
  set_deadline(token, length)
  running = running + slots
  return answer
end

local function lease_taken(each, worker, length)
  if not each then
    return { taken[1] and add_lease(taken, records, worker, length) }
  end
  local answers = {}
  for i, member in ipairs(taken) do
    if records[i] then
      answers[#answers + 1] = add_lease({ member }, { records[i] }, worker, length)
    else
      local cut = cutter(member)
      for _ = 1, byte(member, 15) do
        answers[#answers + 1] = add_lease({ cut(1) }, {}, worker, length)
      end
    end
  end
  return answers
end
