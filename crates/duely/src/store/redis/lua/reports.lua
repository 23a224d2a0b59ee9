-- Reads the newest reports.
--
-- KEYS: `meta`, the reports, when each was made, and the format. ARGV: the clock; the limit.
--
-- Takes only from base.lua and queue.lua.

local REPORTS, REPORTED = KEYS[2], KEYS[3]
local reports = {}
for i, name in ipairs(call('ZREVRANGE', REPORTED, '0', ARGV[2] - 1)) do
  reports[i] = call('HGET', REPORTS, name)
end
return reply(reports)
