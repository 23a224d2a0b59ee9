-- Leases. One covers a whole claim: CLAIMED keeps the members that it took from the due set, and
-- LEASES has a mark for each of their jobs. Finishing a plain job changes only its mark.

local PACKED, FILED, CANCELLED, CLOSED = ('pfc-'):byte(1, 4)
-- The due times and serials that its packs span, and the worker's name.
local LEASE = '>I6I6I7I7I2c0'

-- By token, the packed serial. `false` means that there is none.
local leases = {}

local function decode_lease(token, record)
  local first_due, last_due, first_serial, last_serial, worker, at = read(LEASE, record)
  return {
    token = token, first_due = first_due, last_due = last_due, first_serial = first_serial,
    last_serial = last_serial, worker = worker, head = sub(record, 1, at - 1), marks = { byte(record, at, -1) },
  }
end

local function load_lease(token)
  if leases[token] == nil then
    local record = get(LEASES, token)
    leases[token] = record and decode_lease(token, record)
  end
  return leases[token]
end

local function set_mark(lease, slot, mark)
  lease.marks[slot], lease.changed = mark, true
end

-- The member that a slot's job came in, and its place there.
local function member_at(lease, slot)
  if not lease.members then
    local claimed, members, places, count = cmsgpack.unpack(get(CLAIMED, lease.token)), {}, {}, 0
    if #claimed == #lease.marks then
      -- Each member is one job.
      members = claimed
    else
      for _, member in ipairs(claimed) do
        for place = 1, max(byte(member, 15), 1) do
          count = count + 1
          members[count], places[count] = member, place
        end
      end
    end
    lease.members, lease.places, lease.unpacked = members, places, {}
  end
  return lease.members[slot], lease.places[slot] or 1
end

local function handle_at(lease, slot)
  local member, place = member_at(lease, slot)
  if byte(member, 15) == 0 then
    return pointed_at(member)
  end
  local _, due, last, count = read(HEAD, member)
  return generated_handle(due, last - count + place)
end

local function slot_of(lease, handle)
  if not lease.slots then
    lease.slots = {}
    for slot = 1, #lease.marks do
      lease.slots[handle_at(lease, slot)] = slot
    end
  end
  return lease.slots[handle]
end

local function job_at(lease, slot)
  if lease.marks[slot] ~= PACKED then
    return load_job(handle_at(lease, slot))
  end
  local member, place = member_at(lease, slot)
  lease.unpacked[member] = lease.unpacked[member] or unpack_jobs(member)
  return lease.unpacked[member][place]
end

-- The lease and slot of a filed job, if it is running.
local function holder_of(job)
  local holder = get(RUNNING, job.handle)
  if holder then
    local token, slot = read('>c7I2', holder)
    return load_lease(token), slot
  end
end

local function set_deadline(token, length)
  set_timer(DEADLINES, token, soon + length)
  wake_at = min(wake_at, soon + length)
end

local function save_leases()
  for token, lease in pairs(leases) do
    if lease and lease.changed then
      local marks = string.char(unpack(lease.marks))
      local open = marks:find('[^-]')
      put(LEASES, token, open and lease.head .. marks or false)
      if not open then
        put(CLAIMED, token, false)
        put(DEADLINES, token, false)
      end
    end
  end
  leases = {}
end
