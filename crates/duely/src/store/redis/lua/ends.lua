-- When a key's latest attempts ended: a lane's `ends`, six bytes for each, oldest first.
--
-- A `key_rate` can need thousands, and a lane is rewritten at each attempt. So a lane keeps at most
-- CHUNK, and older ones are spilled to ENDS in chunks that never change. Each end then has a number,
-- and the lane's start with SPILL: a byte that starts no time, the number of the oldest end that
-- counts, and the number of the first that the lane itself holds.
--
-- Takes only from base.lua and writes.lua.
-- Gives: CHUNK, load_chunk, split_ends, join_ends, end_back, drop_chunks, add_end.

local CHUNK, SPILL = 200, '>BI6I6'

-- The chunks that this script has read or written, by name.
local chunks = {}

local function chunk_name(key, number)
  return pack('>sI6', key, floor(number / CHUNK))
end

-- The chunk that holds the end with this number.
local function load_chunk(key, number)
  local name = chunk_name(key, number)
  chunks[name] = chunks[name] or get(ENDS, name) or damaged('key')
  return chunks[name]
end

-- Returns the number of the oldest end, the number of the first recent one, and the recent ones.
local function split_ends(ends)
  if byte(ends) ~= 255 then
    return 0, 0, ends
  end
  local _, oldest, first_recent, at = read(SPILL, ends)
  return oldest, first_recent, sub(ends, at)
end

-- The reverse of `split_ends`. It spills what the lane has no room for.
local function join_ends(key, oldest, first_recent, recent)
  local at = 1
  if oldest >= first_recent then
    -- No chunk is left, so the numbers can begin again.
    at = 6 * (oldest - first_recent) + 1
    oldest = 0
    first_recent = 0
  end
  while #recent - at >= 6 * CHUNK do
    local name = chunk_name(key, first_recent)
    chunks[name] = sub(recent, at, at + 6 * CHUNK - 1)
    put(ENDS, name, chunks[name])
    first_recent = first_recent + CHUNK
    at = at + 6 * CHUNK
  end
  local spill = first_recent > 0 and pack(SPILL, 255, oldest, first_recent) or ''
  return spill .. sub(recent, at)
end

local function end_at(key, number, first_recent, recent)
  if number >= first_recent then
    return (read('>I6', recent, 6 * (number - first_recent) + 1))
  end
  return (read('>I6', load_chunk(key, number), 6 * (number % CHUNK) + 1))
end

-- When the attempt that ended `back` attempts ago did so, or nil.
local function end_back(key, ends, back)
  local oldest, first_recent, recent = split_ends(ends)
  local number = first_recent + #recent / 6 - back
  return number >= oldest and end_at(key, number, first_recent, recent) or nil
end

-- Deletes the chunks that hold no end from this number on. With no number, it deletes them all.
local function drop_chunks(key, ends, kept_from)
  local oldest, first_recent = split_ends(ends)
  local to = min(kept_from or first_recent, first_recent)
  for number = oldest - oldest % CHUNK, to - CHUNK, CHUNK do
    put(ENDS, chunk_name(key, number), false)
  end
end

-- Returns the ends with one more at this moment: the last `most` of those since `since`.
local function add_end(key, ends, most, since)
  local kept_from, first_recent, recent = split_ends(ends)
  local newest = first_recent + #recent / 6
  while kept_from < newest and end_at(key, kept_from, first_recent, recent) < since do
    -- After a long pause thousands are too old, and those are passed a chunk at a time.
    local far = kept_from + CHUNK
    local can_leap = far < newest and end_at(key, far, first_recent, recent) < since
    kept_from = can_leap and far or kept_from + 1
  end
  kept_from = max(kept_from, newest + 1 - most)
  if first_recent > 0 then
    drop_chunks(key, ends, kept_from)
  end
  return join_ends(key, kept_from, first_recent, recent .. pack('>I6', soon))
end
