-- Replaces the queue's document, if nobody else has.
--
-- ARGV: the clock; the expected and the new version; the document; the rules; 1 if the limits on
-- keys changed; perhaps a change of a schedule. Returns `swapped`, `outdated` or `unknown rule`.
--
-- Takes from finish.lua: finish.
-- Takes from schedules.lua: change_schedule.

local expected_version = next_number()
local new_version = next_number()
local document = next_text()
local new_rules = next_text()
local key_limits_changed = next_number() == 1

if queue.version ~= expected_version then
  return reply('outdated')
end
-- The new rules have every field that this release knows.
local known = cjson.decode(new_rules)
for name in pairs(rules) do
  if known[name] == nil then
    return reply('unknown rule')
  end
end

queue.version = new_version
call('HSET', META, 'document', document, 'rules', new_rules)
if key_limits_changed then
  -- Every lane is looked at again, a step at each call.
  queue.review_after = ''
  tidy_by(0)
end
if new_rules ~= stored_rules then
  -- There may be more room, and less to keep.
  queue.has_new_rules = true
  tidy_by(0)
end
if has_arguments() then
  change_schedule()
end
wake_by(now)
queue.must_check = true
return finish('swapped')
