-- Settles, renews and claims.
--
-- ARGV: the clock; the caller's version, name and lease length; the claim's max, followers, suspect
-- and lease_each; the tokens to renew; then for each verdict its kind, token, wait, text and slots.
-- Returns the stale slots, the renewed leases' marks, the new leases, when to ask again, whether a
-- suspect is due, whether the rate held a job back, and the document if the caller's is old.

local request = {
  version = next_number(), worker = next_text(), length = next_number(), max = next_number(),
  followers = next_number(), suspect = next_number() == 1, lease_each = next_number() == 1,
  renew = next_text(),
}

local function settle_all()
  local stale, rest, handles, done = {}, {}, {}, {}
  for i = argument + 1, #ARGV do
    local verdict, token, wait, text, at = read('>Bc7I6I2c0', ARGV[i])
    local lease, slots = load_lease(token), { read('>' .. ('I2'):rep((#ARGV[i] - at + 1) / 2), ARGV[i], at) }
    local marks, quick, closed = lease and lease.marks or {}, verdict == Verdict.FINISHED and rules.keep_done == 0, 0
    -- The last value that `read` gives is its position.
    for j = 1, #slots - 1 do
      local slot = slots[j] + 1
      local mark = marks[slot]
      if mark == PACKED and quick then
        marks[slot], closed = CLOSED, closed + 1
      elseif mark == FILED and quick and rules.dedupe_for == 0 then
        done[#done + 1], marks[slot] = handle_at(lease, slot), CLOSED
      elseif not mark or mark == CLOSED then
        stale[#stale + 1] = pack('>c7I2', token, slot - 1)
      else
        local job = mark == PACKED and job_at(lease, slot)
        local handle = not job and handle_at(lease, slot)
        handles[#handles + 1] = handle or nil
        rest[#rest + 1] = { job or handle, verdict, wait, text }
        marks[slot] = CLOSED
      end
    end
    if lease then
      lease.changed, live, running = true, live - closed, running - closed
    end
  end
  for _, handle in ipairs(drop_done(done)) do
    handles[#handles + 1], rest[#rest + 1] = handle, { handle, Verdict.FINISHED, 0, '' }
  end
  load_jobs(handles)
  local keys = {}
  for _, handle in ipairs(handles) do
    keys[#keys + 1] = jobs[handle].key ~= '' and jobs[handle].key or nil
  end
  load_lanes(keys)
  for _, it in ipairs(rest) do
    settle(jobs[it[1]] or it[1], it[2], it[3], it[4])
  end
  save_leases()
  return table.concat(stale)
end

local function renew_all()
  local marks = {}
  for at = 1, #request.renew, 7 do
    local lease = load_lease(request.renew:sub(at, at + 6))
    marks[#marks + 1] = lease and string.char(unpack(lease.marks)) or ''
    if lease then
      set_timer(DEADLINES, lease.token, soon + request.length)
    end
  end
  return marks
end

-- Returns the new leases, when to ask again, whether a suspect is due, and whether it was throttled.
local function claim()
  local want, most, filed_left = request.max, min(allowance(), MAX_JOBS), MAX_FILED
  for band = request.suspect and SUSPECT or 1, LOW do
    if want > 0 and taken_jobs < most and taken_bytes < MAX_BYTES and filed_left > 0 then
      local count, filed = take(band, band == SUSPECT and 1 or min(want, most), request.followers, most, filed_left)
      want, filed_left = want - count, filed_left - filed
    end
  end
  if rules.rate[1] and taken_jobs > 0 then
    note_starts(taken_jobs)
  end

  local next_due, next_suspect, _, next_start = first_time(1, LOW), first_time(SUSPECT, SUSPECT), allowance()
  local throttled, suspects = next_start > 0 and next_due <= now, next_start == 0 and next_suspect <= now
  -- What was claimed in this very call is no reason to wake anyone.
  wake_at = max(wake_at, min(next_due, next_suspect, tidy_at))
  local leased = lease_taken(request.lease_each, request.worker, request.length)
  local next_time = max(suspects and next_due or min(next_due, next_suspect), next_start)
  return leased, min(next_time, tidy_at), suspects and 1 or 0, throttled and 1 or 0
end

local answer = { settle_all(), renew_all(), {}, NEVER, 0, 0, {} }
tidy()
if request.version ~= version then
  answer[7] = { version, call('HGET', META, 'document') or '' }
elseif request.max == 0 or rules.paused then
  answer[4] = tidy_at
else
  answer[3], answer[4], answer[5], answer[6] = claim()
end
return finish(answer)
