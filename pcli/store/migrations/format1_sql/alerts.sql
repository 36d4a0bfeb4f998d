-- Messages that are not yet delivered. The columns are explained at their record, in store/outbox.py.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    address TEXT NOT NULL,
    label TEXT NOT NULL,
    route TEXT NOT NULL,
    subject TEXT NOT NULL,
    text TEXT NOT NULL,
    created REAL NOT NULL,
    due REAL NOT NULL,
    run INTEGER,
    signature TEXT,
    watchdog TEXT,
    tried REAL,
    tries INTEGER NOT NULL,
    problem TEXT NOT NULL
);
CREATE INDEX outbox_due ON outbox (due, address);
CREATE INDEX outbox_by_address ON outbox (address, signature);

-- When each address last got a message of each failure, so that repeats can be summed up.
CREATE TABLE deliveries (
    address TEXT NOT NULL,
    signature TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (address, signature)
) WITHOUT ROWID;

-- Who has been told of what, or will be by a message in the outbox.
CREATE TABLE heard (
    key TEXT NOT NULL,
    address TEXT NOT NULL,               -- a digest, or * once it is acknowledged
    at REAL NOT NULL,
    run INTEGER,
    letter INTEGER,                      -- the message that tells it
    PRIMARY KEY (key, address)
) WITHOUT ROWID;
CREATE INDEX heard_by_run ON heard (run);
CREATE INDEX heard_by_letter ON heard (letter) WHERE letter IS NOT NULL;

CREATE TABLE watchdog_passes (
    watchdog TEXT PRIMARY KEY COLLATE NOCASE,
    at REAL NOT NULL,
    since REAL NOT NULL,                 -- how far back it looked
    chains TEXT NOT NULL
) WITHOUT ROWID;
