-- Settles, renews and claims. The twin of engine/exchange.rs.
--
-- ARGV: the clock; the caller's version, name and lease length; the claim's max, followers, suspect
-- and lease_each; the tokens to renew; then for each verdict its kind, token, wait, text and slots.
-- Returns the stale slots, the renewed leases' marks, the new leases, when to ask again, the first
-- tick, whether a suspect is due, whether the rate held a job back, and the document if the caller's
-- is old.
--
-- Takes from records.lua: RECORD, INLINE, BY_DUE, load_jobs, load_named_job.
-- Takes from freeze.lua: frozen_until, is_frozen.
-- Takes from lanes.lua: LANE_MEMBER, load_lanes, lane_of.
-- Takes from leases.lua: PACKED, FILED, CANCELLED, CLOSED, load_lease, handle_at, packed_job,
--   save_leases.
-- Takes from life.lua: leave_lane.
-- Takes from finish.lua: finish.
-- Takes from settle.lua: Verdict, supersede_dead, settle.
-- Takes from tidy.lua: tidy.
-- Takes from claim.lua: claim.

-- Removes the filed jobs that are done and leave nothing behind, and returns the other handles. That
-- is nearly every job, and decoding each for `settle` would take a third longer.
local function drop_done(handles)
  local records = get_all(JOBS, handles)
  local dropped, others = {}, {}
  -- For those that have a key.
  local members, keys, keyed_handles = {}, {}, {}
  for i = 1, #handles do
    local handle = handles[i]
    local is_whole, serial, due, _, expires, priority, standing, _, _, lapses, size, key, _, extras =
      pcall(read, RECORD, records[i])
    local is_simple = is_whole and serial > 0 and expires == 0 and standing == BY_DUE
      and lapses == 0 and size <= INLINE and extras == ''
    if is_simple then
      dropped[#dropped + 1] = handle
      supersede_dead(handle)
      if key ~= '' then
        local index = #keys + 1
        members[index] = pack(LANE_MEMBER, key, due, serial, priority, due, handle)
        keys[index] = key
        keyed_handles[index] = handle
      end
    else
      others[#others + 1] = handle
    end
  end
  queue.live = queue.live - #dropped
  queue.running = queue.running - #dropped
  call_with('HDEL', JOBS, dropped)
  call_with('HDEL', RUNNING, dropped)
  call_with('ZREM', LANES, members)
  load_lanes(keys)
  for i = 1, #keys do
    local lane = lane_of(keys[i])
    leave_lane(lane, keyed_handles[i], true)
    lane.attempt_ended = true
  end
  return others
end

-- Closes the slots that one argument names, and adds each to one of the lists in `work`: `stale`
-- slots, handles that `drop_done` may take, or jobs `to_settle`. A plain job that is done needs none.
local function close_slots(argument, work)
  local kind, token, wait, text, at = read('>Bc7I6I2c0', argument)
  local verdict = { kind = kind, wait = wait, text = text }
  local count = (#argument - at + 1) / 2
  local slots = { read('>' .. ('I2'):rep(count), argument, at) }
  local lease = load_lease(token) or { marks = {} }
  local marks = lease.marks
  local is_dropped = kind == Verdict.DONE and rules.keep_done == 0
  local plain_count = 0
  for i = 1, count do
    -- Rust counts slots from 0.
    local slot = slots[i] + 1
    local mark = marks[slot]
    if mark == PACKED and is_dropped then
      plain_count = plain_count + 1
    elseif mark == FILED and is_dropped and rules.dedupe_for == 0 then
      work.done[#work.done + 1] = handle_at(lease, slot)
    elseif mark == PACKED then
      work.to_settle[#work.to_settle + 1] = { job = packed_job(lease, slot), verdict = verdict }
    elseif mark == FILED or mark == CANCELLED then
      work.to_settle[#work.to_settle + 1] = { handle = handle_at(lease, slot), verdict = verdict }
    else
      work.stale[#work.stale + 1] = pack('>c7I2', token, slots[i])
    end
    if mark then
      marks[slot] = CLOSED
    end
  end
  lease.changed = true
  queue.live = queue.live - plain_count
  queue.running = queue.running - plain_count
end

-- Gives each of these its `job`, with one read for all the records and one for their lanes.
local function load_to_settle(to_settle)
  local handles, keys = {}, {}
  for _, it in ipairs(to_settle) do
    handles[#handles + 1] = it.handle
  end
  load_jobs(handles)
  for _, it in ipairs(to_settle) do
    it.job = it.job or load_named_job(it.handle)
    if it.job.key ~= '' then
      keys[#keys + 1] = it.job.key
    end
  end
  load_lanes(keys)
end

-- Settles as the remaining arguments say. Returns the slots that hold no job any more.
local function settle_all()
  if not has_arguments() then
    return ''
  end
  local work = { stale = {}, done = {}, to_settle = {} }
  while has_arguments() do
    close_slots(next_text(), work)
  end
  for _, handle in ipairs(drop_done(work.done)) do
    work.to_settle[#work.to_settle + 1] = { handle = handle, verdict = { kind = Verdict.DONE } }
  end
  load_to_settle(work.to_settle)
  for _, it in ipairs(work.to_settle) do
    settle(it.job, it.verdict)
  end
  save_leases()
  return table.concat(work.stale)
end

-- Returns the marks of each lease, which are empty if it is gone.
local function renew_all(tokens, length)
  local marks = {}
  for at = 1, #tokens, 7 do
    local lease = load_lease(sub(tokens, at, at + 6))
    marks[#marks + 1] = lease and string.char(unpack(lease.marks)) or ''
    if lease then
      put(DEADLINES, lease.token, soon + length)
      tidy_by(soon + length)
    end
  end
  return marks
end

local request = {
  version = next_number(),
  worker = next_text(),
  length = next_number(),
  max = next_number(),
  followers = next_number(),
  suspect = next_number() == 1,
  lease_each = next_number() == 1,
  renew = next_text(),
}
local answer = { leases = {}, next = NEVER, suspects = false, throttled = false, config = {} }
answer.stale = settle_all()
answer.renewed = renew_all(request.renew, request.length)
tidy()

if request.version ~= queue.version then
  -- A consumer that does not know the present settings would break them.
  answer.config = { queue.version, call('HGET', META, 'document') or '' }
else
  if request.max > 0 and not rules.paused then
    answer.next = is_frozen() and frozen_until('') or claim(request, answer)
  end
  answer.next = min(answer.next, queue.tidy_at)
end
return finish({
  answer.stale, answer.renewed, answer.leases, answer.next, queue.tick_at,
  answer.suspects and 1 or 0, answer.throttled and 1 or 0, answer.config,
})
