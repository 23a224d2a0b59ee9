-- The queue's own state and rules, and the wake-up that ends a script. The twin of engine/mod.rs.
--
-- Takes only from base.lua.
-- Gives to all: stored_rules, queue, rules, take_serials, AFTER, AT, resolve, wake_by, tidy_by,
--   is_undeclared, reply.

local STATE = '>I7I7I6I6I4I6I6I6BI2c0'

local marker, stored_state, stored_rules = unpack(call('HMGET', META, 'counters', 'state', 'rules'))
if marker and marker ~= expected_marker then
  local format = tonumber(marker:match('^format (%d+)')) or 0
  if format > FORMAT then
    fail('DUELY_NEWER', format)
  elseif marker == MIGRATING or #marker == 30 then
    fail('DUELY_OLD', 'queue')
  end
  damaged('queue')
end

local function decode_queue(state)
  local is_whole, serial, version, tidy_at, live, running, tick_at, promoted_at, claimed_due,
    is_reviewing, review_after, rest = pcall(read, STATE, state)
  if not is_whole then
    damaged('queue')
  end
  return {
    last_serial = serial,
    -- The version of its document.
    version = version,
    -- No later than the first lease, expiry, gate or retention to run out.
    tidy_at = tidy_at,
    -- The jobs that take up capacity, and those of them that run.
    live = live,
    running = running,
    -- The first tick of its schedules.
    tick_at = tick_at,
    -- When a job last became its lane's head. A time still to come shows that the clock went back.
    promoted_at = promoted_at,
    -- While jobs run: no pack under a lease was due later than this.
    claimed_due = claimed_due,
    -- While every lane is being looked at again: the last key that has been.
    review_after = is_reviewing == 1 and review_after,
    -- Packed, as freeze.lua reads them.
    freezes = sub(state, rest),

    -- The rest is not stored.
    exists = marker ~= false,
    -- These say whom to wake when the script ends.
    live_before = live,
    wake_at = NEVER,
    must_check = false,
    has_new_rules = false,
  }
end

if not marker then
  stored_state = pack(STATE, 0, 0, NEVER, 0, 0, NEVER, 0, 0, 0, 0, '')
end
local queue = decode_queue(stored_state)

local rules
if stored_rules then
  local is_json, decoded = pcall(cjson.decode, stored_rules)
  rules = is_json and decoded or damaged('setting')
else
  rules = {
    delay = 0, rate = {}, capacity = 0, key_rate = {}, key_gap = 0, key_capacity = 0,
    keep_done = 0, dedupe_for = 0, paused = false,
  }
end

-- Returns the last of `count` new serials. They follow the clock, so they are not reused even after
-- the server loses its data.
local function take_serials(count)
  queue.last_serial = max(queue.last_serial, micros) + count
  return queue.last_serial
end

local DEFAULT, AFTER, AT = 1, 2, 3

-- The twin of `Due::resolve`.
local function resolve(kind, time)
  if kind == DEFAULT then
    return resolve(AFTER, rules.delay)
  elseif kind == AFTER then
    return time == 0 and now or min(soon + time, LATEST)
  elseif kind == AT then
    return max(time, now)
  end
  return time
end

local function wake_by(time)
  if time < queue.wake_at then
    queue.wake_at = time
  end
end

local function tidy_by(time)
  if time < queue.tidy_at then
    queue.tidy_at = time
  end
end

-- Whether the store has lost the settings that a sender declared. `epoch` is empty if it has none.
local function is_undeclared(epoch)
  return epoch ~= '' and tonumber(epoch) ~= floor(queue.version / 2 ^ 26)
end

-- Saves the state, wakes whoever should know, and wraps the script's result with the time and with
-- whether the queue is new.
local function reply(result)
  local review_after = queue.review_after or ''
  local state = pack(STATE, queue.last_serial, queue.version, queue.tidy_at, queue.live,
    queue.running, queue.tick_at, queue.promoted_at, queue.claimed_due,
    queue.review_after and 1 or 0, #review_after, review_after) .. queue.freezes
  -- A look at a queue that does not exist must not create it.
  local is_new = not queue.exists and state ~= stored_state
  if is_new then
    call('HSET', META, 'counters', READY, 'state', state)
  elseif state ~= stored_state then
    call('HSET', META, 'state', state)
  end

  local is_bounded = rules.capacity + rules.key_capacity > 0
  local has_room = queue.has_new_rules or (is_bounded and queue.live < queue.live_before)
  -- Consumers look every five seconds unasked.
  local is_due_soon = queue.wake_at <= now + 5000
  if is_due_soon or has_room or queue.must_check then
    local due_in = is_due_soon and max(queue.wake_at * 1000 - micros, 0) or -1
    call('PUBLISH', META, pack('>i4BB', due_in, has_room and 1 or 0, queue.must_check and 1 or 0))
  end
  return { micros, is_new and 1 or 0, result }
end
