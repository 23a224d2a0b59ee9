-- Lists the keys that have jobs.
--
-- ARGV: the clock; the first key; the limit. Returns for each its name, its number of jobs, its
-- first job's handle, whether that runs, and when its limits next allow a start.

tidy()
local from, limit, rows = '[' .. next_text(), next_number(), {}
while #rows < limit do
  local member = ask('ZRANGEBYLEX', LANES, from, '+', 'LIMIT', '0', '1')[1]
  if not member then
    break
  end
  local key = read('s', member)
  local lane, _, _, _, _, handle = decode_lane(get(KEYED, key)), read_lane_member(key, member)
  rows[#rows + 1] = { key, lane.jobs, handle, is_busy(lane) and 1 or 0, (lane_times(lane)) }
  from = '[' .. key .. '\1'
end
return finish(rows)
