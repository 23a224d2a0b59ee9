-- Format 1. docs/formats.md explains it.

CREATE TABLE queues (
    id       INTEGER PRIMARY KEY,
    name     TEXT NOT NULL UNIQUE, -- namespace/queue
    serial   INTEGER NOT NULL DEFAULT 0,
    tidy_at  INTEGER NOT NULL,
    counts   BLOB NOT NULL,
    signals  INTEGER NOT NULL DEFAULT 0,
    version  INTEGER NOT NULL DEFAULT 0,
    rules    TEXT
);

CREATE TABLE documents (queue INTEGER PRIMARY KEY, document TEXT NOT NULL);

-- Clustered in the order that jobs are claimed, so a claim reads and writes few pages.
CREATE TABLE jobs (
    queue     INTEGER NOT NULL,
    band      INTEGER NOT NULL,
    at        INTEGER NOT NULL,
    serial    INTEGER NOT NULL,
    handle    BLOB,    -- NULL for a plain job, whose id says where it is
    due       INTEGER NOT NULL,
    sent_at   INTEGER NOT NULL,
    priority  INTEGER NOT NULL,
    expires   INTEGER,
    key       TEXT,
    turn      INTEGER, -- its order in its lane: 0 if it holds the lane, or else its due time
    attempts  INTEGER NOT NULL DEFAULT 0,
    lapses    INTEGER NOT NULL DEFAULT 0,
    cancelled INTEGER NOT NULL DEFAULT 0,
    errors    BLOB NOT NULL DEFAULT x'',
    headers   BLOB NOT NULL,
    payload   BLOB,    -- NULL if it is in `payloads`
    PRIMARY KEY (queue, band, at, serial)
) WITHOUT ROWID;

CREATE INDEX by_handle ON jobs (queue, handle) WHERE handle IS NOT NULL;
CREATE INDEX by_lane ON jobs (queue, key, turn, serial) WHERE turn IS NOT NULL;
CREATE INDEX ended_by_key ON jobs (queue, key) WHERE key IS NOT NULL AND turn IS NULL;
CREATE INDEX by_expiry ON jobs (queue, expires) WHERE expires IS NOT NULL AND band <= 4;

-- A table with a rowid stores large values far more tightly, and moving a job leaves them alone.
CREATE TABLE payloads (queue INTEGER NOT NULL, serial INTEGER NOT NULL, payload BLOB NOT NULL, UNIQUE (serial, queue));

CREATE TABLE leases (
    queue    INTEGER NOT NULL,
    serial   INTEGER NOT NULL,
    deadline INTEGER NOT NULL,
    worker   TEXT NOT NULL,
    slots    BLOB NOT NULL, -- the serial of each job
    PRIMARY KEY (queue, serial)
) WITHOUT ROWID;

CREATE TABLE lanes (
    queue       INTEGER NOT NULL,
    key         TEXT NOT NULL,
    jobs        INTEGER NOT NULL,
    running     INTEGER NOT NULL,
    hold        INTEGER NOT NULL,
    gate        INTEGER,
    head_band   INTEGER,
    head_at     INTEGER,
    head_serial INTEGER,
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

CREATE TABLE bindings (topic TEXT NOT NULL, queue TEXT NOT NULL, PRIMARY KEY (topic, queue)) WITHOUT ROWID;

CREATE TABLE reports (queue INTEGER NOT NULL, worker TEXT NOT NULL, at INTEGER NOT NULL, report TEXT NOT NULL, UNIQUE (queue, worker));
