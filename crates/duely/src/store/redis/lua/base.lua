-- What every script of a queue starts with: the clock, and the check of the namespace's format.
--
-- ARGV[1] is a test's time in microseconds, or empty. The last of KEYS holds the namespace's format.
-- On a Cluster that lies in another slot, and a key that never exists stands in for it.
-- docs/formats.md describes each key.
--
-- Gives to all: META, DUE, SIZES, call, pack, read, min, max, floor, sub, byte, FORMAT, NEVER,
--   LATEST, READY, MIGRATING, expected_marker, fail, damaged, micros, now, soon.

local META, DUE, SIZES = KEYS[1], KEYS[2], KEYS[3]
local call, pack, read = redis.call, struct.pack, struct.unpack
local min, max, floor = math.min, math.max, math.floor
local sub, byte = string.sub, string.byte

local FORMAT = 2
-- The time that stands for none, and the latest time that a job can have.
local NEVER, LATEST = 2 ^ 48 - 1, 253402207200000

-- What a queue's `counters` field holds. In format 1 it held 30 bytes of counters, which each script
-- read before all else. These are shorter, so such a script fails before it has written anything.
local READY, MIGRATING = 'format 2', 'format 2, migrating'
local expected_marker = READY

-- Ends the script with an error that `call.rs` knows by its code.
local function fail(code, detail)
  error(redis.error_reply(code .. ' ' .. detail))
end

local function damaged(what)
  fail('DUELY_DAMAGED', what)
end

local namespace_format = tonumber(call('GET', KEYS[#KEYS])) or FORMAT
if namespace_format > FORMAT then
  fail('DUELY_NEWER', namespace_format)
end

local micros = tonumber(ARGV[1])
if not micros then
  local time = call('TIME')
  micros = time[1] * 1000000 + time[2]
end
-- Rounded down, so whatever is due by then is really due.
local now = floor(micros / 1000)
-- Rounded up, so a wait that is counted from then is never cut short.
local soon = math.ceil(micros / 1000)
