-- Stores plain jobs, which Rust has already put in packs.
--
-- ARGV: the clock; the number of jobs; band, count, kind and time of each pack; each pack's jobs.
-- Returns the last serial and the queue's delay, or nothing if the jobs may not all fit.

local total, specs = tonumber(ARGV[2]), ARGV[3]
if rules.capacity > 0 and live + total > rules.capacity then
  return reply({})
end

local last, at = take_serials(total) - total, 1
local members, sizes = {}, {}
for i = 1, #ARGV - 3 do
  local band, count, kind, time
  band, count, kind, time, at = read('>BBBI6', specs, at)
  local due = resolve(kind, time)
  last = last + count
  members[2 * i - 1] = '0'
  members[2 * i] = pack('>BI6I7BI6', band, due, last, count, now) .. ARGV[i + 3]
  if count > 1 then
    sizes[#sizes + 1] = '0'
    sizes[#sizes + 1] = pack('>BI6I7', count, due, last)
  end
  if due < wake_at then
    wake_at = due
  end
end
call('ZADD', DUE, unpack(members))
if sizes[1] then
  call('ZADD', SIZES, unpack(sizes))
end
live = live + total
return reply({ serial, rules.delay })
