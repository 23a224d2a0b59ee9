-- The due set. Every member starts with a band, a time, a serial and a count, and sorts by them.
--
-- With a count of 0 it points at a filed job, whose handle follows. Otherwise it is a pack: that
-- many plain jobs, which end at that serial and are stored nowhere else.

-- Bands 1 to 3 are the priorities. Jobs that wait for their key or their forerunner are BEHIND.
local SUSPECT, LOW, BEHIND = 0, 3, 4
local HEAD, POINTER, PACK, PACK_JOBS = '>BI6I7B', '>BI6I7Bc0', '>BI6I7BI6', 32
-- The twin of `DAMAGED` in record.rs.
local DAMAGED = 'damaged'

local function pointer(band, time, job)
  return pack(POINTER, band, time, job.serial, 0, job.handle)
end

local function pointed_at(member)
  return sub(member, 16)
end

local function generated_handle(due, job_serial)
  return pack('>BI6I7', 255, due, job_serial)
end

-- A bound for ZRANGEBYLEX that lies just before this time and serial.
local function before(band, time, job_serial)
  return pack('>c1BI6I7', '[', band, time, job_serial or 0)
end

-- SIZES has a mark for each pack of several jobs, by which they can be counted.
local function put_size(member, score)
  local count = byte(member, 15)
  if count > 1 then
    put(SIZES, string.char(count) .. sub(member, 2, 14), score)
  end
end

local function unpack_jobs(member)
  local band, due, last, count, sent_at, at = read(PACK, member)
  local jobs = {}
  for i = 1, count do
    local whole, headers, payload, next_at = pcall(read, '>I2c0I2c0', member, at)
    if not whole then
      headers, payload, next_at = DAMAGED, '', at
    end
    at = next_at
    jobs[i] = {
      handle = generated_handle(due, last - count + i), serial = last - count + i, due = due,
      sent_at = sent_at, expires = 0, priority = band, holds = 0, cancelled = 0, attempts = 0,
      lapses = 0, size = #payload, key = '', errors = '', successor = '', headers = headers,
      payload = payload,
    }
  end
  return jobs
end

-- Returns a function that cuts the next `count` jobs off a pack, as a pack of their own.
local function cutter(member)
  local band, due, last, left, sent_at, at = read(PACK, member)
  return function(count)
    local from = at
    left = left - count
    for _ = 1, left > 0 and 2 * count or 0 do
      at = at + 2 + (at < #member and read('>I2', member, at) or 0)
    end
    return pack(PACK, band, due, last - left, count, sent_at) .. sub(member, from, left > 0 and at - 1 or -1)
  end
end

local function put_pack(member)
  put(DUE, member, '0')
  put_size(member, '0')
end

-- Reads members from `from` until they hold `want` jobs, or `most_filed` filed ones. It guesses
-- their size from those so far, as asking for `want` packs would copy 32 times too much.
local function front(from, to, want, most_filed)
  local members, jobs, filed = nil, 0, 0
  repeat
    local limit = math.ceil((want - jobs) / (members and jobs / #members or PACK_JOBS))
    if filed > 0 then
      limit = min(limit, math.ceil((most_filed - filed) * #members / filed))
    end
    local found = ask('ZRANGEBYLEX', DUE, from, to, 'LIMIT', '0', limit)
    local known = members and #members or 0
    members = members or found
    for i = 1, #found do
      members[known + i] = found[i]
      local count = byte(found[i], 15)
      if count == 0 then
        count, filed = 1, filed + 1
      end
      jobs = jobs + count
    end
    from = found[1] and '(' .. found[#found]
  until #found < limit or jobs >= want or filed >= most_filed
  return members, jobs >= want
end

-- The earliest time in these bands.
local function first_time(from_band, to_band)
  local time = NEVER
  while from_band <= to_band do
    local first = ask('ZRANGEBYLEX', DUE, before(from_band, 0), before(to_band, NEVER), 'LIMIT', '0', '1')[1]
    if not first then
      break
    end
    local band, at = read('>BI6', first)
    from_band, time = band + 1, min(time, at)
  end
  return time
end
