-- Leases. One covers a whole claim: CLAIMED keeps the members that it took from the due set, and
-- LEASES has a mark for each of their jobs. Finishing a plain job changes only its mark.
--
-- A lease's token is its serial, packed. LEASE_INDEX orders the tokens, after a byte of 0. It also
-- has a *span* for each band that a lease took packs from: the place of the last such job, and the
-- token. A claim takes the front of a band, and send_packs.lua puts no pack among those that were
-- taken. So spans never overlap, and the first at or after a running plain job names its lease.
--
-- Takes from due.lua: MEMBER, COUNT, pointed_at, generated_handle, unpack_jobs.
-- Gives: PACKED, FILED, CANCELLED, CLOSED, PLACE, load_lease, put_lease, index_lease, set_mark,
--   member_at, handle_at, packed_job, holder_of, save_leases.

local PACKED, FILED, CANCELLED, CLOSED = byte('pfc-', 1, 4)
-- The places of its spans, and the worker's name. The marks follow.
local LEASE = '>Bc0I2c0'
-- The bytes of a place: a band, a time and a rank.
local PLACE = 14

-- By token. `false` means that there is none.
local leases = {}

local function load_lease(token)
  if leases[token] == nil then
    local record = get(LEASES, token)
    leases[token] = false
    if record then
      local is_whole, spans, worker, at = pcall(read, LEASE, record)
      if not is_whole then
        damaged('lease')
      end
      leases[token] = { token = token, spans = spans, worker = worker, marks = { byte(record, at, -1) } }
    end
  end
  return leases[token]
end

local function put_lease(token, spans, worker, marks)
  put(LEASES, token, pack(LEASE, #spans, spans, #worker, worker) .. marks)
end

local function index_lease(token, spans, score)
  put(LEASE_INDEX, '\0' .. token, score)
  for at = 1, #spans, PLACE do
    put(LEASE_INDEX, sub(spans, at, at + PLACE - 1) .. token, score)
  end
end

local function set_mark(lease, slot, mark)
  lease.marks[slot] = mark
  lease.changed = true
end

-- Finds for each slot the member that its job came in, and for a job of a pack its index there.
local function load_members(lease)
  local claimed = cmsgpack.unpack(get(CLAIMED, lease.token) or damaged('lease'))
  lease.members = claimed
  lease.indexes = {}
  lease.unpacked = {}
  if #claimed == #lease.marks then
    -- Each member is one job.
    return
  end
  local members, slot = {}, 0
  for _, member in ipairs(claimed) do
    for index = 1, max(byte(member, COUNT), 1) do
      slot = slot + 1
      members[slot] = member
      lease.indexes[slot] = index
    end
  end
  lease.members = members
end

local function member_at(lease, slot)
  if not lease.members then
    load_members(lease)
  end
  return lease.members[slot], lease.indexes[slot] or 1
end

local function handle_at(lease, slot)
  local member, index = member_at(lease, slot)
  if byte(member, COUNT) == 0 then
    return pointed_at(member)
  end
  local _, due, last, count = read(MEMBER, member)
  return generated_handle(due, last - count + index)
end

-- The job in a slot whose mark is PACKED.
local function packed_job(lease, slot)
  local member, index = member_at(lease, slot)
  lease.unpacked[member] = lease.unpacked[member] or unpack_jobs(member)
  return lease.unpacked[member][index]
end

-- The lease and slot of a filed job, if it is running.
local function holder_of(job)
  local holder = get(RUNNING, job.handle)
  if holder then
    local token, slot = read('>c7I2', holder)
    return load_lease(token) or damaged('lease'), slot
  end
end

local function save_leases()
  for token, lease in pairs(leases) do
    if lease and lease.changed then
      local marks = string.char(unpack(lease.marks))
      local has_open_slot = marks:find('[^-]')
      if has_open_slot then
        put_lease(token, lease.spans, lease.worker, marks)
      else
        put(LEASES, token, false)
        put(CLAIMED, token, false)
        put(DEADLINES, token, false)
        index_lease(token, lease.spans, false)
      end
    end
  end
  leases = {}
end
