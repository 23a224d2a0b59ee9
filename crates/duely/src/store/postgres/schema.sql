-- Duely's tables, in format 2. Times are milliseconds since 1970. What users choose, such as ids
-- and keys, is bytea, so that it sorts by its bytes whatever the database's collation is.

CREATE TABLE duely.queues (
    id           bigint PRIMARY KEY,               -- the first eight bytes of the name's SHA-256
    name         text COLLATE "C" NOT NULL UNIQUE, -- namespace/queue
    signals      bigint NOT NULL,
    version      bigint NOT NULL,
    rules        text,
    last_serial  bigint NOT NULL,
    counts       bigint[] NOT NULL,
    tidy_at      bigint NOT NULL,
    tick_at      bigint NOT NULL,
    promoted_at  bigint NOT NULL,
    review_after bytea,
    freezes      text,
    floors       bigint[] NOT NULL, -- for bands 0 to 3, a time and a rank that no job lies before
    scheduled_at bigint             -- when a schedule was last added or changed
) WITH (fillfactor = 20);

CREATE INDEX by_scheduled_at ON duely.queues (scheduled_at) WHERE scheduled_at IS NOT NULL;

CREATE TABLE duely.documents (queue bigint PRIMARY KEY, document text NOT NULL);

CREATE TABLE duely.jobs (
    queue     bigint NOT NULL,
    at        bigint NOT NULL,
    rank      bigint NOT NULL,
    due       bigint NOT NULL,
    sent_at   bigint NOT NULL,
    serial    bigint, -- NULL while it is the rank
    expires   bigint,
    turn      bigint, -- its order in its lane: 0 if it keeps the front, or else its due time
    attempts  bigint NOT NULL DEFAULT 0,
    band      smallint NOT NULL CHECK (band BETWEEN 0 AND 9),
    priority  smallint NOT NULL,
    lapses    smallint NOT NULL DEFAULT 0,
    cancelled boolean NOT NULL DEFAULT false,
    returned  boolean NOT NULL DEFAULT false, -- it keeps the front only because it was handed back
    handle    bytea,  -- NULL for a plain job, whose id says where it is
    key       bytea,
    idempotency_key bytea,
    errors    bytea NOT NULL DEFAULT '',
    headers   bytea NOT NULL,
    payload   bytea,  -- NULL if it is in `payloads`
    PRIMARY KEY (queue, band, at, rank)
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CREATE INDEX by_handle ON duely.jobs (queue, handle, at, rank) WHERE handle IS NOT NULL;
CREATE INDEX by_lane ON duely.jobs (queue, key, turn, rank) WHERE turn IS NOT NULL;
CREATE INDEX ended_by_key ON duely.jobs (queue, key, at, rank)
    WHERE key IS NOT NULL AND turn IS NULL;
CREATE INDEX by_expiry ON duely.jobs (queue, expires, band, at, rank)
    WHERE expires IS NOT NULL AND band <= 4;

CREATE TABLE duely.payloads (
    queue   bigint NOT NULL,
    serial  bigint NOT NULL,
    payload bytea NOT NULL,
    PRIMARY KEY (queue, serial)
);

CREATE TABLE duely.leases (
    queue    bigint NOT NULL,
    serial   bigint NOT NULL,
    deadline bigint NOT NULL,
    worker   bytea NOT NULL,
    slots    bigint[] NOT NULL, -- for each job, its mark in the top byte and its rank below that
    PRIMARY KEY (queue, serial)
) WITH (fillfactor = 50);

-- A claim takes its plain jobs out of `jobs`, and keeps them here in one row until the lease ends.
-- One of them is running for as long as its slot is marked as plain.
CREATE TABLE duely.packs (
    queue      bigint NOT NULL,
    lease      bigint NOT NULL,
    lowest     bigint NOT NULL, -- the span of its ranks
    highest    bigint NOT NULL,
    ranks      bigint[] NOT NULL,
    dues       bigint[] NOT NULL,
    sent_ats   bigint[] NOT NULL,
    priorities smallint[] NOT NULL,
    headers    bytea[] NOT NULL,
    payloads   bytea[] NOT NULL,
    PRIMARY KEY (queue, lease)
);

-- These live for moments, so compressing them would cost more than it saves.
ALTER TABLE duely.leases ALTER slots SET STORAGE EXTERNAL;
ALTER TABLE duely.packs
    ALTER ranks SET STORAGE EXTERNAL, ALTER dues SET STORAGE EXTERNAL,
    ALTER sent_ats SET STORAGE EXTERNAL, ALTER priorities SET STORAGE EXTERNAL,
    ALTER headers SET STORAGE EXTERNAL, ALTER payloads SET STORAGE EXTERNAL;

CREATE TABLE duely.lanes (
    queue bigint NOT NULL,
    jobs  bigint NOT NULL,
    gate  bigint,
    key   bytea NOT NULL,
    lane  bytea NOT NULL, -- all of it, in one value that a query for jobs can bring along
    PRIMARY KEY (queue, key)
) WITH (fillfactor = 50);

CREATE INDEX by_gate ON duely.lanes (queue, gate, key) WHERE gate IS NOT NULL;

CREATE TABLE duely.starts (
    queue   bigint NOT NULL,
    at      bigint NOT NULL,
    earlier bigint NOT NULL,
    count   bigint NOT NULL,
    PRIMARY KEY (queue, at, earlier)
);

CREATE TABLE duely.schedules (
    queue bigint NOT NULL,
    next  bigint NOT NULL,
    name  bytea NOT NULL,
    rule  text NOT NULL,
    job   text NOT NULL,
    PRIMARY KEY (queue, name)
);

CREATE INDEX by_next ON duely.schedules (queue, next, name) WHERE next >= 0;

CREATE TABLE duely.bindings (
    topic text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    PRIMARY KEY (topic, queue)
);

CREATE TABLE duely.reports (
    queue  bigint NOT NULL,
    at     bigint NOT NULL,
    worker bytea NOT NULL,
    report text NOT NULL,
    PRIMARY KEY (queue, worker)
);

-- Every call reads this first.
CREATE TABLE duely.duely_format (version integer PRIMARY KEY);
INSERT INTO duely.duely_format VALUES (2);
