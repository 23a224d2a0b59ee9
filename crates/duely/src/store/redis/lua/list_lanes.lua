-- Lists the keys that have jobs.
--
-- ARGV: the clock; the first key; the limit. Returns for each its name, its number of jobs, its
-- first job's handle, whether that runs, and when its limits next allow a start.
--
-- Takes from lanes.lua: decode_lane, read_lane_member, lane_front, keys_from, is_running,
--   allowed_at.
-- Takes from finish.lua: finish.
-- Takes from tidy.lua: tidy.

tidy()
local keys = keys_from(next_text(), next_number())
local records = get_all(KEYED, keys)
local rows = {}
for i, key in ipairs(keys) do
  local lane = decode_lane(records[i])
  local _, _, _, _, first = read_lane_member(key, lane_front(key, '1')[1])
  rows[i] = { key, lane.jobs, first, is_running(lane) and 1 or 0, allowed_at(key, lane) }
end
return finish(rows)
