-- Format 2. docs/formats.md explains it.

CREATE TABLE queues (
    id           INTEGER PRIMARY KEY,
    name         TEXT NOT NULL UNIQUE, -- namespace/queue
    last_serial  INTEGER NOT NULL DEFAULT 0,
    tidy_at      INTEGER NOT NULL,
    counts       BLOB NOT NULL,
    signals      INTEGER NOT NULL DEFAULT 0,
    version      INTEGER NOT NULL DEFAULT 0,
    rules        TEXT,
    tick_at      INTEGER NOT NULL DEFAULT 9223372036854775807,
    promoted_at  INTEGER NOT NULL DEFAULT 0,
    review_after TEXT,
    freezes      TEXT,
    scheduled_at INTEGER -- when a schedule was last added or changed
);

CREATE INDEX by_scheduled_at ON queues (scheduled_at) WHERE scheduled_at IS NOT NULL;

CREATE TABLE documents (queue INTEGER PRIMARY KEY, document TEXT NOT NULL);

-- Clustered in the order that jobs are claimed, so a claim reads and writes few pages.
CREATE TABLE jobs (
    queue     INTEGER NOT NULL,
    band      INTEGER NOT NULL,
    at        INTEGER NOT NULL,
    rank      INTEGER NOT NULL,
    handle    BLOB,    -- NULL for a plain job, whose id says where it is
    due       INTEGER NOT NULL,
    sent_at   INTEGER NOT NULL,
    priority  INTEGER NOT NULL,
    expires   INTEGER,
    key       TEXT,
    turn      INTEGER, -- its order in its lane: 0 if it keeps the front, or else its due time
    attempts  INTEGER NOT NULL DEFAULT 0,
    lapses    INTEGER NOT NULL DEFAULT 0,
    cancelled INTEGER NOT NULL DEFAULT 0,
    errors    BLOB NOT NULL DEFAULT x'',
    headers   BLOB NOT NULL,
    payload   BLOB,    -- NULL if it is in `payloads`
    serial    INTEGER, -- NULL while it is the rank
    returned  INTEGER NOT NULL DEFAULT 0, -- it keeps the front only because it was handed back
    idempotency_key TEXT,                 -- NULL unless it was imported with one
    PRIMARY KEY (queue, band, at, rank)
) WITHOUT ROWID;

CREATE INDEX by_handle ON jobs (queue, handle) WHERE handle IS NOT NULL;
CREATE INDEX by_lane ON jobs (queue, key, turn, rank) WHERE turn IS NOT NULL;
CREATE INDEX ended_by_key ON jobs (queue, key) WHERE key IS NOT NULL AND turn IS NULL;
CREATE INDEX by_expiry ON jobs (queue, expires) WHERE expires IS NOT NULL AND band <= 4;

-- A table with a rowid stores large values far more tightly, and moving a job leaves them alone.
CREATE TABLE payloads (queue INTEGER NOT NULL, serial INTEGER NOT NULL, payload BLOB NOT NULL, UNIQUE (serial, queue));

CREATE TABLE leases (
    queue    INTEGER NOT NULL,
    serial   INTEGER NOT NULL,
    deadline INTEGER NOT NULL,
    worker   TEXT NOT NULL,
    slots    BLOB NOT NULL, -- the mark and the rank of each job
    lowest   INTEGER,       -- the span of its plain jobs' ranks
    highest  INTEGER,
    PRIMARY KEY (queue, serial)
) WITHOUT ROWID;

CREATE INDEX by_span ON leases (queue, highest, lowest) WHERE highest IS NOT NULL;

CREATE TABLE lanes (
    queue       INTEGER NOT NULL,
    key         TEXT NOT NULL,
    jobs        INTEGER NOT NULL,
    running     INTEGER NOT NULL,
    hold        INTEGER NOT NULL,
    gate        INTEGER,
    head_band   INTEGER,
    head_at     INTEGER,
    head_rank   INTEGER,
    ends        BLOB NOT NULL,
    PRIMARY KEY (queue, key)
) WITHOUT ROWID;

CREATE INDEX by_gate ON lanes (queue, gate) WHERE gate IS NOT NULL;

CREATE TABLE starts (
    queue   INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    earlier INTEGER NOT NULL,
    count   INTEGER NOT NULL,
    PRIMARY KEY (queue, at, earlier)
) WITHOUT ROWID;

CREATE TABLE schedules (
    queue INTEGER NOT NULL,
    name  TEXT NOT NULL,
    rule  TEXT NOT NULL,
    next  INTEGER NOT NULL,
    job   TEXT NOT NULL,
    UNIQUE (queue, name)
);

CREATE INDEX by_next ON schedules (queue, next, name);

CREATE TABLE bindings (topic TEXT NOT NULL, queue TEXT NOT NULL, PRIMARY KEY (topic, queue)) WITHOUT ROWID;

CREATE TABLE reports (queue INTEGER NOT NULL, worker TEXT NOT NULL, at INTEGER NOT NULL, report TEXT NOT NULL, UNIQUE (queue, worker));
