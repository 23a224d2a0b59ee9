-- Replaces the queue's document, and sends the ticks that go with it, if nobody else has.
--
-- ARGV: the clock; the expected and the new version; the document; the rules; 1 if the limits on
-- keys changed; the jobs. Returns 1 if it did.

if next_number() ~= version then
  return finish(0)
end
version = next_number()
local document, new_rules = next_text(), next_text()
call('HSET', META, 'document', document, 'rules', new_rules)
if next_number() == 1 then
  call('ZUNIONSTORE', GATES, '1', GATES, 'WEIGHTS', '0')
end
if new_rules ~= meta[2] then
  -- There may be more room, and less to keep.
  rules, tidy_at, live_before = cjson.decode(new_rules), 0, math.huge
end
admit_rest(false, true)
wake_at, check = now, true
return finish(1)
