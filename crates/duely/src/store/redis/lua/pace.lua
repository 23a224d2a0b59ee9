-- Reads what a queue's limits remember, or takes in what another queue's did. The twin of
-- engine/pace.rs.
--
-- ARGV: the clock; the task; the task's own.
--
-- Takes from ends.lua: CHUNK, load_chunk, split_ends, join_ends, end_back, drop_chunks.
-- Takes from lanes.lua: decode_lane, lane_of, save_lanes.
-- Takes from finish.lua: finish.
-- Takes from rate.lua: load_usage, note_starts, trim_starts.
-- Takes from tidy.lua: tidy.

local MAX_BYTES = 2 * 1024 * 1024

local function all_ends(key, ends)
  local oldest, first_recent, recent = split_ends(ends)
  local parts = {}
  while oldest < first_recent do
    parts[#parts + 1] = sub(load_chunk(key, oldest), 6 * (oldest % CHUNK) + 1)
    oldest = oldest - oldest % CHUNK + CHUNK
  end
  return table.concat(parts) .. recent
end

local tasks = {}

-- Takes the key to go on after, and a limit. Returns each key with its hold and its ends.
function tasks.keys()
  tidy()
  save_lanes()
  local rows, bytes = {}, 0
  for i, key in ipairs(range(PACED, '(' .. next_text(), '+', next_number())) do
    local lane = decode_lane(get(KEYED, key))
    local ends = all_ends(key, lane.ends)
    rows[i] = { key, lane.hold, ends }
    bytes = bytes + #ends
    if bytes >= MAX_BYTES then
      break
    end
  end
  return rows
end

-- Takes the member of STARTS to go on after, if any, and a limit. Returns members.
function tasks.starts()
  local after = next_text()
  return range(STARTS, after == '' and '-' or '(' .. after, '+', next_number())
end

-- Takes keys, each with its hold and its ends. Ends that are no newer than the lane's own are left
-- out, so a second import adds nothing.
function tasks.restore_keys()
  while has_arguments() do
    local key = next_text()
    local lane = lane_of(key)
    lane.hold = max(lane.hold, next_number())
    local ends = next_text()
    if ends ~= '' and end_back(key, ends, 1) > (end_back(key, lane.ends, 1) or -1) then
      drop_chunks(key, lane.ends)
      lane.ends = join_ends(key, 0, 0, ends)
    end
    lane.must_advance = true
  end
  return {}
end

-- Takes times, each with the jobs that started then. Those no newer than the queue's own are left out.
function tasks.restore_starts()
  local usage = load_usage()
  local newest = usage.last and usage.last.at or -1
  while rules.rate[1] and has_arguments() do
    local at = next_number()
    local count = next_number()
    if count > 0 and at > newest then
      note_starts(usage, at, count)
    end
  end
  trim_starts(usage.last)
  return {}
end

return finish(tasks[next_text()]())
