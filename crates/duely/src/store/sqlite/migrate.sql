-- The tables of format 1 become those of schema.sql. Each statement changes the schema alone, or
-- reads only `queues` or `leases`.

-- Format 1's release reads this column first in every call on a queue. So a process of that release
-- which is still connected now fails before it changes anything.
ALTER TABLE queues RENAME COLUMN serial TO last_serial;
ALTER TABLE queues ADD COLUMN tick_at INTEGER NOT NULL DEFAULT 9223372036854775807;
ALTER TABLE queues ADD COLUMN promoted_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE queues ADD COLUMN review_after TEXT;
ALTER TABLE queues ADD COLUMN freezes TEXT;
ALTER TABLE queues ADD COLUMN scheduled_at INTEGER;
CREATE INDEX by_scheduled_at ON queues (scheduled_at) WHERE scheduled_at IS NOT NULL;

ALTER TABLE jobs RENAME COLUMN serial TO rank;
ALTER TABLE jobs ADD COLUMN serial INTEGER;
ALTER TABLE jobs ADD COLUMN returned INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN idempotency_key TEXT;

ALTER TABLE leases ADD COLUMN lowest INTEGER;
ALTER TABLE leases ADD COLUMN highest INTEGER;
CREATE INDEX by_span ON leases (queue, highest, lowest) WHERE highest IS NOT NULL;

ALTER TABLE lanes RENAME COLUMN head_serial TO head_rank;

CREATE TABLE schedules (
    queue INTEGER NOT NULL,
    name  TEXT NOT NULL,
    rule  TEXT NOT NULL,
    next  INTEGER NOT NULL,
    job   TEXT NOT NULL,
    UNIQUE (queue, name)
);
CREATE INDEX by_next ON schedules (queue, next, name);
