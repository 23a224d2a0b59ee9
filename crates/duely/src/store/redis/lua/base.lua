-- What every script of a queue starts with: the clock, the counters and the wake-up.
--
-- ARGV[1] is a test's time in microseconds, or empty. docs/formats.md describes each key.

local META, DUE, SIZES = KEYS[1], KEYS[2], KEYS[3]
local call, pack, read = redis.call, struct.pack, struct.unpack
local min, max, sub, byte = math.min, math.max, string.sub, string.byte

local NEVER, LATEST, POLL = 2 ^ 48 - 1, 253402207200000, 5000
local COUNTERS = '>I7I7I6I6I4'

local micros = tonumber(ARGV[1])
if not micros then
  local time = call('TIME')
  micros = time[1] * 1000000 + time[2]
end
local now, soon = math.floor(micros / 1000), math.ceil(micros / 1000)

local meta = call('HMGET', META, 'counters', 'rules')
-- `tidy_at` is no later than the first lease, expiry, gate or retention to run out.
local serial, version, tidy_at, live, running = 0, 0, NEVER, 0, 0
if meta[1] then
  if #meta[1] < struct.size(COUNTERS) then
    error(redis.error_reply("DUELY_DAMAGED the queue's counters are cut short"))
  end
  serial, version, tidy_at, live, running = read(COUNTERS, meta[1])
end
local rules = meta[2] and cjson.decode(meta[2])
  or {
    delay = 0, rate = {}, capacity = 0, key_rate = {}, key_gap = 0, key_capacity = 0,
    keep_done = 0, dedupe_for = 0, paused = false,
  }
local live_before, wake_at, check = live, NEVER, false

-- Serials follow the clock, so they are not reused even after the server loses its data.
local function take_serials(count)
  serial = max(serial, micros) + count
  return serial
end

local DEFAULT, AFTER, AT = 1, 2, 3

-- The twin of `Due::resolve`.
local function resolve(kind, time)
  if kind == DEFAULT then
    kind, time = AFTER, rules.delay
  end
  if kind == AFTER then
    return time == 0 and now or min(soon + time, LATEST)
  end
  return kind == AT and max(time, now) or time
end

-- Saves the counters, wakes whoever should know, and wraps the script's result.
local function reply(result)
  local counters = pack(COUNTERS, serial, version, tidy_at, live, running)
  local changed = counters ~= meta[1] and (meta[1] or serial + version > 0)
  if changed then
    call('HSET', META, 'counters', counters)
  end
  local room = live < live_before and (check or rules.capacity + rules.key_capacity > 0)
  local due = wake_at <= now + POLL
  if due or room or check then
    local due_in = due and max(wake_at * 1000 - micros, 0) or -1
    call('PUBLISH', META, pack('>i4BB', due_in, room and 1 or 0, check and 1 or 0))
  end
  return { micros, changed and not meta[1] and 1 or 0, result }
end
