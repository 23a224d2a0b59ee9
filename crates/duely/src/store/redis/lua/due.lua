-- The due set, which holds every waiting job. Each member starts with a band, a time, a rank and a
-- count, and sorts by them.
--
-- With a count of 0 it points at a filed job, whose handle follows. Otherwise it is a pack: that
-- many plain jobs, whose serials end at that rank, and which are stored nowhere else.
--
-- Takes only from base.lua and writes.lua.
-- Gives: SUSPECT, HIGH, LOW, BEHIND, SUCCESSOR, MEMBER, POINTER, COUNT, PACK_JOBS, GENERATED,
--   DAMAGED, pointer, pointed_at, generated_handle, before, put_size, put_pack, unpack_jobs,
--   cutter, front, first_time.

-- Bands. Those from HIGH to LOW are the priorities. A job waits BEHIND for its key, and as a
-- SUCCESSOR for the running job that it replaces.
local SUSPECT, HIGH, LOW, BEHIND, SUCCESSOR = 0, 1, 3, 4, 5
local MEMBER, POINTER, PACK = '>BI6I7B', '>BI6I7Bc0', '>BI6I7BI6'
-- Where a member's count lies, and the most that it can be.
local COUNT, PACK_JOBS = 15, 32
-- The first byte of a generated handle.
local GENERATED = 255
-- The twin of `DAMAGED` in record.rs.
local DAMAGED = 'damaged'

local function pointer(band, time, job)
  return pack(POINTER, band, time, job.rank, 0, job.handle)
end

local function pointed_at(member)
  return sub(member, 16)
end

local function generated_handle(due, serial)
  return pack('>BI6I7', GENERATED, due, serial)
end

-- A bound for `range` that lies just before this time and rank.
local function before(band, time, rank)
  return pack('>c1BI6I7', '[', band, time, rank or 0)
end

-- SIZES has a mark for each pack of several jobs, by which they can be counted.
local function put_size(member, score)
  local count = byte(member, COUNT)
  if count > 1 then
    put(SIZES, string.char(count) .. sub(member, 2, COUNT - 1), score)
  end
end

local function put_pack(member)
  put(DUE, member, '0')
  put_size(member, '0')
end

local function unpack_jobs(member)
  local band, due, last, count, sent_at, at = read(PACK, member)
  local jobs = {}
  for i = 1, count do
    local is_whole, headers, payload, next_at = pcall(read, '>I2c0I2c0', member, at)
    if is_whole then
      at = next_at
    else
      headers = DAMAGED
      payload = ''
    end
    local serial = last - count + i
    jobs[i] = {
      handle = generated_handle(due, serial), serial = serial, rank = serial, due = due,
      sent_at = sent_at, expires = 0, priority = band, standing = 0, cancelled = 0, attempts = 0,
      lapses = 0, size = #payload, key = '', errors = '', headers = headers, payload = payload,
    }
  end
  return jobs
end

-- Returns a function that cuts the next `count` jobs off a pack, as a pack of their own.
local function cutter(member)
  local band, due, last, left, sent_at, at = read(PACK, member)
  return function(count)
    left = left - count
    local start = pack(PACK, band, due, last - left, count, sent_at)
    if left == 0 then
      return start .. sub(member, at)
    end
    local from = at
    -- Each job is its headers and its payload, and each of those follows its length.
    for _ = 1, 2 * count do
      local length = at < #member and read('>I2', member, at) or 0
      at = at + 2 + length
    end
    return start .. sub(member, from, at - 1)
  end
end

-- Reads members until they hold `want` jobs, or `most_filed` filed ones. It guesses their size from
-- those so far, as asking for `want` packs would copy 32 times too much.
local function front(from, to, want, most_filed)
  local members, jobs, filed = {}, 0, 0
  repeat
    local known = #members
    local jobs_in_each = known > 0 and jobs / known or PACK_JOBS
    local limit = math.ceil((want - jobs) / jobs_in_each)
    if filed > 0 then
      limit = min(limit, math.ceil((most_filed - filed) * known / filed))
    end
    local found = range(DUE, from, to, limit)
    for i = 1, #found do
      members[known + i] = found[i]
      local count = byte(found[i], COUNT)
      if count == 0 then
        filed = filed + 1
        jobs = jobs + 1
      else
        jobs = jobs + count
      end
    end
    from = found[1] and '(' .. found[#found]
  until #found < limit or jobs >= want or filed >= most_filed
  return members
end

-- The earliest time in these bands.
local function first_time(from_band, to_band)
  local earliest = NEVER
  while from_band <= to_band do
    local first = range(DUE, before(from_band, 0), before(to_band, NEVER), '1')[1]
    if not first then
      break
    end
    local band, time = read('>BI6', first)
    earliest = min(earliest, time)
    from_band = band + 1
  end
  return earliest
end
