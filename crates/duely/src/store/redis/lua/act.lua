-- Cancels, moves, revives or discards jobs. The twin of sqlite/act.rs.
--
-- ARGV: the clock; the action; a due time's kind and value; each target's serial and handle.
-- Returns an outcome and a due time for each target, packed.

local ACTED, IS_RUNNING, NOT_FOUND, TAKEN = 1, 2, 3, 4
local action, due = next_text(), resolve(next_number(), next_number())
local actions = {}

function actions.cancel(handle)
  local job, lease, slot = find(handle)
  if not job then
    return NOT_FOUND
  elseif not lease then
    delist(job)
    forget(job)
    return ACTED, job
  end
  local successor, was_cancelled = take_successor(job), job.cancelled == 1
  if successor then
    forget(successor)
  end
  job.cancelled, check = 1, true
  save(job)
  set_mark(lease, slot, CANCELLED)
  if successor and was_cancelled then
    return ACTED, successor
  end
  return IS_RUNNING
end

function actions.move(handle)
  local job, lease = find(handle)
  if not job then
    return NOT_FOUND
  elseif not lease then
    delist(job)
    job.due = due
    enlist(job)
    return ACTED, job
  end
  local successor = take_successor(job)
  if not successor then
    return IS_RUNNING
  end
  successor.due = due
  set_successor(job, successor)
  return ACTED, successor
end

local function ended(handle, job_serial)
  if job_serial > 0 then
    return load_ended(job_serial)
  end
  return last_ended(handle, DEAD)
end

function actions.revive(handle, job_serial)
  local taken = find(handle)
  local job = ended(handle, job_serial)
  if not job or job.state ~= DEAD then
    return NOT_FOUND
  elseif taken then
    return TAKEN
  end
  remove_ended(job)
  job.due, job.expires, job.attempts, job.lapses, job.holds = now, 0, 0, 0, 0
  enlist(job)
  return ACTED, job
end

function actions.discard(handle, job_serial)
  local job = ended(handle, job_serial)
  if not job then
    return NOT_FOUND
  end
  remove_ended(job)
  forget(job)
  return ACTED, job
end

tidy()
local answers = {}
for i = argument + 1, #ARGV do
  local outcome, job = actions[action](ARGV[i]:sub(8), (read('>I7', ARGV[i])))
  answers[#answers + 1] = pack('>BI6', outcome, job and job.due or 0)
end
return finish(table.concat(answers))
