-- Stores jobs of any kind.
--
-- ARGV: the clock; the epoch that the sender expects; 1 to stop at the first refusal; the jobs.
-- Returns an answer, a due time and a serial for each job, packed.
--
-- Takes from records.lua: blank_job.
-- Takes from history.lua: SPENT, add_ended, load_indexed, ended_at.
-- Takes from finish.lua: finish.
-- Takes from admit.lua: Answer, read_request, prefetch, admit.

local ANSWER = '>BI6I7'

-- A job that asks for a receipt is admitted only if it has none yet.
local function admit_once(request)
  local receipt = load_indexed(ended_at(request.receipt, SPENT, LATEST)[1])
  if receipt then
    return Answer.KEPT, receipt
  end
  local answer, job = admit(request, true)
  if job then
    receipt = blank_job(request.receipt, take_serials(1))
    receipt.due = job.due
    receipt.sent_at = now
    add_ended(receipt, SPENT, LATEST)
  end
  return answer, job
end

local epoch = next_text()
local in_order = next_number() == 1
local requests = {}
while has_arguments() do
  requests[#requests + 1] = read_request()
end
if is_undeclared(epoch) then
  return reply(pack(ANSWER, Answer.UNDECLARED, 0, 0):rep(#requests))
end

prefetch(requests)
local answers = {}
for i, request in ipairs(requests) do
  local answer, job
  if request.receipt then
    answer, job = admit_once(request)
  else
    answer, job = admit(request, true)
  end
  answers[i] = pack(ANSWER, answer, job and job.due or 0, job and job.serial or 0)
  if in_order and not job then
    break
  end
end
return finish(table.concat(answers))
