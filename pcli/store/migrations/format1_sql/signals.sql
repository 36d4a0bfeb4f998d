CREATE TABLE raises (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    event TEXT NOT NULL COLLATE NOCASE,
    at REAL NOT NULL,
    params TEXT NOT NULL,                -- masked
    origin TEXT NOT NULL
);
CREATE INDEX raises_by_event ON raises (event, id);

-- What each event collector holds.
CREATE TABLE collected (
    chain TEXT NOT NULL COLLATE NOCASE,
    event TEXT NOT NULL COLLATE NOCASE,
    at REAL NOT NULL,
    request TEXT NOT NULL,
    PRIMARY KEY (chain, event)
) WITHOUT ROWID;

-- Starts that a pause holds.
CREATE TABLE held_starts (
    id INTEGER PRIMARY KEY,
    chain TEXT NOT NULL COLLATE NOCASE,
    request TEXT NOT NULL
);

-- How far each event interrupt has used the raises.
CREATE TABLE raise_marks (
    chain TEXT NOT NULL COLLATE NOCASE,
    step TEXT NOT NULL COLLATE NOCASE,
    event TEXT NOT NULL COLLATE NOCASE,  -- empty for the mark set at activation
    raise_id INTEGER NOT NULL,
    reserved_until REAL NOT NULL,        -- raises before this belong to the repair of a wait that gave up
    PRIMARY KEY (chain, step, event)
) WITHOUT ROWID;

CREATE TABLE seen_files (
    chain TEXT NOT NULL COLLATE NOCASE,
    step TEXT NOT NULL COLLATE NOCASE,   -- empty for the chain's start
    path BLOB NOT NULL,
    signature TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (chain, step, path)
) WITHOUT ROWID;

-- The `after_chain` links that have fired. Each fires once for a run, however often that is repaired.
CREATE TABLE fired_chain_links (
    run INTEGER NOT NULL,
    chain TEXT NOT NULL COLLATE NOCASE,
    outcome TEXT NOT NULL,
    PRIMARY KEY (run, chain, outcome)
) WITHOUT ROWID;
