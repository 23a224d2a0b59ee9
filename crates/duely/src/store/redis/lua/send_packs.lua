-- Stores plain jobs, which Rust has already put in packs.
--
-- ARGV: the clock; the epoch that the sender expects; the number of jobs; the band, count, kind and
-- time of each pack; each pack's jobs.
-- Returns the last serial and the queue's delay, or nothing if send.lua must take these jobs.
--
-- Takes only from base.lua and queue.lua.

local total = tonumber(ARGV[3])
local may_not_fit = rules.capacity > 0 and queue.live + total > rules.capacity
-- After the clock has gone back, a new pack could lie within the span of a lease.
local may_lie_in_span = queue.running > 0 and now < queue.claimed_due
if may_not_fit or may_lie_in_span or is_undeclared(ARGV[2]) then
  return reply({})
end

local last = take_serials(total) - total
local members, sizes, at = {}, {}, 1
for i = 1, #ARGV - 4 do
  local band, count, kind, time, next_at = read('>BBBI6', ARGV[4], at)
  at = next_at
  local due = resolve(kind, time)
  last = last + count
  members[2 * i - 1] = '0'
  members[2 * i] = pack('>BI6I7BI6', band, due, last, count, now) .. ARGV[i + 4]
  if count > 1 then
    sizes[#sizes + 1] = '0'
    sizes[#sizes + 1] = pack('>BI6I7', count, due, last)
  end
  wake_by(due)
end
call('ZADD', DUE, unpack(members))
if sizes[1] then
  call('ZADD', SIZES, unpack(sizes))
end
queue.live = queue.live + total
return reply({ queue.last_serial, rules.delay })
