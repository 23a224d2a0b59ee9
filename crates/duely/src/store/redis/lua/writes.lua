-- The rest of a queue's keys, and a buffer for writes to them. A command for each job would cost
-- several times as much as one variadic command for each key.

local JOBS, PAYLOADS, RUNNING, LEASES, CLAIMED, DEADLINES, LANES, KEYED, GATES, EXPIRIES, ENDED,
  HISTORY, STARTS = unpack(KEYS, 4)
local HASHES = {
  [JOBS] = true, [PAYLOADS] = true, [RUNNING] = true, [LEASES] = true, [CLAIMED] = true,
  [KEYED] = true, [ENDED] = true,
}

-- For each key, its changes by name, and those names in order. Neighbours in that order tend to be
-- neighbours in a sorted set, which the server's cache rewards.
local pending = {}

-- Sets a hash's field or a sorted set's member. `false` removes it.
local function put(key, name, value)
  local changes = pending[key]
  if not changes then
    changes = {}
    pending[key] = changes
  end
  if changes[name] == nil then
    changes[#changes + 1] = name
  end
  changes[name] = value
end

-- `unpack` fails at 8,000 values.
local function call_with(command, key, values)
  for from = 1, #values, 4000 do
    call(command, key, unpack(values, from, min(from + 3999, #values)))
  end
end

local function write(key)
  local changes = pending[key]
  if not changes then
    return
  end
  pending[key] = nil
  local hash, set, sets, gone, gones = HASHES[key], {}, 0, {}, 0
  for i = 1, #changes do
    local name = changes[i]
    local value = changes[name]
    if not value then
      gones = gones + 1
      gone[gones] = name
    elseif hash then
      set[sets + 1], set[sets + 2], sets = name, value, sets + 2
    else
      set[sets + 1], set[sets + 2], sets = value, name, sets + 2
    end
  end
  call_with(hash and 'HDEL' or 'ZREM', key, gone)
  call_with(hash and 'HSET' or 'ZADD', key, set)
end

-- Runs a command that must see the writes so far.
local function ask(command, key, ...)
  write(key)
  return call(command, key, ...)
end

local function get(key, name)
  local value = pending[key] and pending[key][name]
  if value == nil then
    return call('HGET', key, name)
  end
  return value
end

local function get_all(key, names)
  return names[1] and ask('HMGET', key, unpack(names)) or {}
end

local function set_timer(key, name, time)
  put(key, name, time)
  tidy_at = min(tidy_at, time)
end

local argument = 1

local function next_text()
  argument = argument + 1
  return ARGV[argument]
end

local function next_number()
  return tonumber(next_text())
end
