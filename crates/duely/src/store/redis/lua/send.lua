-- Stores jobs of any kind.
--
-- ARGV: the clock; 1 to stop at the first refusal; the jobs.
-- Returns an outcome, a due time and a serial for each job, packed.

return finish(admit_rest(next_number() == 1, false))
