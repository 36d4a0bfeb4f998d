CREATE TABLE chains (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    active INTEGER,                      -- the active version, if any
    files TEXT NOT NULL                  -- digests of the files that it was last activated from
) WITHOUT ROWID;

CREATE TABLE versions (
    chain TEXT NOT NULL COLLATE NOCASE,
    number INTEGER NOT NULL,
    activated REAL NOT NULL,
    user TEXT NOT NULL,
    reason TEXT,
    head TEXT NOT NULL,                  -- the chain without its steps, which most readers do not need
    steps TEXT NOT NULL,
    PRIMARY KEY (chain, number)
);

CREATE TABLE schedules (
    chain TEXT PRIMARY KEY COLLATE NOCASE,
    kind TEXT NOT NULL,
    scheduled INTEGER NOT NULL,
    withdrawn INTEGER NOT NULL,          -- by `pc unschedule`, so a bare `pc schedule` leaves it alone
    since REAL NOT NULL,
    cursor REAL NOT NULL,                -- every slot up to here has been dealt with
    next_slot REAL,
    last_slot REAL,
    was_paused INTEGER NOT NULL          -- a pause has covered the slots that are now overdue
) WITHOUT ROWID;
CREATE INDEX schedules_due ON schedules (next_slot) WHERE scheduled;
CREATE INDEX schedules_by_kind ON schedules (kind) WHERE scheduled;

CREATE TABLE listeners (
    kind TEXT NOT NULL,                  -- event or chain
    name TEXT NOT NULL COLLATE NOCASE,
    chain TEXT NOT NULL COLLATE NOCASE,
    PRIMARY KEY (kind, name, chain)
) WITHOUT ROWID;
CREATE INDEX listeners_by_chain ON listeners (chain);

CREATE TABLE pauses (
    chain TEXT PRIMARY KEY COLLATE NOCASE,  -- empty for all chains
    at REAL NOT NULL,
    user TEXT NOT NULL,
    reason TEXT
) WITHOUT ROWID;

-- Rises with each change to chains, schedules or pauses, so that the daemon need not compare them.
CREATE TABLE catalog_revision (number INTEGER NOT NULL);
INSERT INTO catalog_revision VALUES (0);
