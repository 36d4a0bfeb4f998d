-- The columns of runs, instances, attempts and notes are explained at their records, in model/run.py.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    chain TEXT NOT NULL COLLATE NOCASE,
    version INTEGER NOT NULL,
    status TEXT NOT NULL,
    trigger TEXT NOT NULL,
    date TEXT NOT NULL,
    zone TEXT NOT NULL,
    token TEXT NOT NULL,
    created REAL NOT NULL,
    priority TEXT NOT NULL,
    overlap TEXT NOT NULL,
    params TEXT NOT NULL,
    shown_params TEXT NOT NULL,
    given TEXT NOT NULL,
    skips TEXT NOT NULL,
    slot REAL,
    file TEXT,
    particular INTEGER NOT NULL,
    origin TEXT NOT NULL,
    parent INTEGER,
    parent_instance INTEGER,
    last_date TEXT,
    keep_going INTEGER NOT NULL,
    range_stopped INTEGER NOT NULL,
    previous INTEGER,
    started REAL,
    ended REAL,
    deadline REAL,
    expires REAL,
    reason TEXT NOT NULL,
    skip_cause TEXT,
    skipped_slots INTEGER NOT NULL,
    other_run INTEGER,
    stopping TEXT,
    runner TEXT,
    holds_chain INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    round INTEGER NOT NULL,
    resumes INTEGER NOT NULL,
    resumable INTEGER NOT NULL,
    wake_at REAL,
    awaits_signal INTEGER NOT NULL,
    acknowledged INTEGER NOT NULL
);
CREATE UNIQUE INDEX runs_one_for_a_slot ON runs (chain, slot) WHERE trigger = 'clock';
CREATE UNIQUE INDEX runs_one_next_day ON runs (previous) WHERE previous IS NOT NULL;
CREATE INDEX runs_by_chain ON runs (chain, id);
CREATE INDEX runs_by_end ON runs (ended);
CREATE INDEX runs_by_status ON runs (status, chain);
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX runs_resumable ON runs (id) WHERE resumable;

CREATE TABLE instances (
    run INTEGER NOT NULL,
    number INTEGER NOT NULL,
    step TEXT NOT NULL,
    cause INTEGER NOT NULL,
    via TEXT NOT NULL,
    status TEXT NOT NULL,
    branch TEXT,
    replaced INTEGER NOT NULL,
    round INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    attempts_before INTEGER NOT NULL,
    started REAL,
    ended REAL,
    exit_code INTEGER,
    reason TEXT NOT NULL,
    outputs TEXT,
    shown_outputs TEXT,
    retry_at REAL,
    wait TEXT,
    raise_mark INTEGER,
    child INTEGER,
    PRIMARY KEY (run, number)
) WITHOUT ROWID;
CREATE INDEX instances_waiting ON instances (run) WHERE status = 'waiting';

CREATE TABLE attempts (
    run INTEGER NOT NULL,
    instance INTEGER NOT NULL,
    number INTEGER NOT NULL,
    id TEXT NOT NULL,
    started REAL NOT NULL,
    status TEXT NOT NULL,
    has_process INTEGER NOT NULL,
    queue TEXT,
    claim TEXT,
    lock TEXT COLLATE NOCASE,
    ended REAL,
    exit_code INTEGER,
    reason TEXT NOT NULL,
    stop_reason TEXT,
    PRIMARY KEY (run, instance, number)
) WITHOUT ROWID;
CREATE INDEX attempts_holding_locks ON attempts (lock) WHERE lock IS NOT NULL AND status = 'running';

-- Kept only while the run can go on or has a log that is not yet masked.
CREATE TABLE environments (
    run INTEGER PRIMARY KEY,
    variables TEXT NOT NULL,
    secrets TEXT NOT NULL
);

CREATE TABLE lock_waits (
    id INTEGER PRIMARY KEY,              -- the order in the queue
    lock TEXT NOT NULL COLLATE NOCASE,
    run INTEGER NOT NULL,
    UNIQUE (lock, run)
);

CREATE TABLE notes (
    at REAL NOT NULL,
    text TEXT NOT NULL,
    run INTEGER,
    chain TEXT COLLATE NOCASE,
    step TEXT,
    user TEXT,
    reason TEXT
);
CREATE INDEX notes_by_run ON notes (run);
