-- The rest of a queue's keys, a buffer for writes to them, and the script's arguments. A command for
-- each job would cost several times as much as one variadic command for each key.
--
-- Takes only from base.lua.
-- Gives to all: JOBS, PAYLOADS, RUNNING, LEASES, CLAIMED, DEADLINES, LEASE_INDEX, LANES, KEYED,
--   PACED, ENDS, GATES, EXPIRIES, ENDED, HISTORY, STARTS, IS_HASH, put, call_with, write, ask,
--   range, get, get_all, next_text, next_number, has_arguments.

local JOBS, PAYLOADS, RUNNING, LEASES, CLAIMED, DEADLINES, LEASE_INDEX, LANES, KEYED, PACED, ENDS,
  GATES, EXPIRIES, ENDED, HISTORY, STARTS = unpack(KEYS, 4)
-- The others are sorted sets.
local IS_HASH = {
  [JOBS] = true, [PAYLOADS] = true, [RUNNING] = true, [LEASES] = true, [CLAIMED] = true,
  [KEYED] = true, [ENDS] = true, [ENDED] = true,
}

-- For each key, its changes by name, and those names in order. Neighbours in that order tend to be
-- neighbours in a sorted set, which the server's cache rewards.
local pending = {}

-- Sets a hash's field, or a sorted set's member to a score. `false` removes it.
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

-- Runs a variadic command in parts, as `unpack` fails at 8,000 values.
local function call_with(command, key, values)
  for from = 1, #values, 4000 do
    call(command, key, unpack(values, from, min(from + 3999, #values)))
  end
end

-- Makes the buffered changes to one key.
local function write(key)
  local changes = pending[key]
  if not changes then
    return
  end
  pending[key] = nil
  local is_hash = IS_HASH[key]
  -- HSET takes a name and then its value, and ZADD a score and then its member.
  local name_at = is_hash and 1 or 2
  local value_at = 3 - name_at
  local added, added_count = {}, 0
  local removed, removed_count = {}, 0
  for i = 1, #changes do
    local name = changes[i]
    local value = changes[name]
    if value then
      added[added_count + name_at] = name
      added[added_count + value_at] = value
      added_count = added_count + 2
    else
      removed_count = removed_count + 1
      removed[removed_count] = name
    end
  end
  call_with(is_hash and 'HDEL' or 'ZREM', key, removed)
  call_with(is_hash and 'HSET' or 'ZADD', key, added)
end

-- Runs a command that must see the writes so far.
local function ask(command, key, ...)
  write(key)
  return call(command, key, ...)
end

-- Up to `limit` members of a sorted set whose scores are all 0, between two bounds.
local function range(key, from, to, limit)
  write(key)
  return call('ZRANGEBYLEX', key, from, to, 'LIMIT', '0', limit)
end

-- A hash's field, or `false`.
local function get(key, name)
  local value = pending[key] and pending[key][name]
  if value == nil then
    return call('HGET', key, name)
  end
  return value
end

-- The fields of a hash, each in the place of its name.
local function get_all(key, names)
  if #names <= 4000 then
    return names[1] and ask('HMGET', key, unpack(names)) or {}
  end
  local values = {}
  for i, name in ipairs(names) do
    values[i] = get(key, name)
  end
  return values
end

local last_argument = 1

local function next_text()
  last_argument = last_argument + 1
  return ARGV[last_argument]
end

local function next_number()
  return tonumber(next_text())
end

local function has_arguments()
  return last_argument < #ARGV
end
