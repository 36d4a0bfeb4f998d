BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'pc','create_tables','2026-12-31 03:40:48.508884+00:00');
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
INSERT INTO "attempts" VALUES(1,1,1,'78b343d355ce3d0aea4e82cc',1.79868844873352074623e+09,'success',1,NULL,NULL,NULL,1.79868844884768199921e+09,0,'',NULL);
INSERT INTO "attempts" VALUES(1,2,1,'43fa717eb11763b6819a15e5',1.79868844884855341911e+09,'success',1,NULL,NULL,NULL,1.79868844885142064095e+09,0,'',NULL);
INSERT INTO "attempts" VALUES(1,3,1,'0b592468e2a9fb88b781e624',1.79868844885200023651e+09,'success',1,NULL,NULL,NULL,1.79868844893974256516e+09,0,'',NULL);
INSERT INTO "attempts" VALUES(1,4,1,'4a0003a9bb74f6418cf66ab1',1.79868844893985366821e+09,'success',1,NULL,NULL,NULL,1.7986884490237133503e+09,0,'',NULL);
INSERT INTO "attempts" VALUES(1,5,1,'138aa782fdde2fde335c0b2c',1.79868844902381086349e+09,'success',1,NULL,NULL,NULL,1.79868844910759520531e+09,0,'',NULL);
INSERT INTO "attempts" VALUES(1,6,1,'c0e040f2d619bd15be98f9fa',1.79868844910769176483e+09,'success',1,NULL,NULL,NULL,1.79868844918815612793e+09,0,'',NULL);
INSERT INTO "attempts" VALUES(2,1,1,'ea4e0293f17f3344a92435c9',1.79868844939110183716e+09,'success',1,NULL,NULL,NULL,1.79868844948793721199e+09,0,'',NULL);
INSERT INTO "attempts" VALUES(2,2,1,'bc5ea21886806a74f3d920a4',1.79868844948880362511e+09,'success',1,NULL,NULL,NULL,1.79868844949170613289e+09,0,'',NULL);
INSERT INTO "attempts" VALUES(2,3,1,'60a659299745f5090830af79',1.79868844949232125282e+09,'success',1,NULL,NULL,NULL,1.79868844958000469208e+09,0,'',NULL);
INSERT INTO "attempts" VALUES(2,4,1,'43bf15171ad927b273f81371',1.79868844958012723923e+09,'success',1,NULL,NULL,NULL,1.79868844967220616341e+09,0,'',NULL);
INSERT INTO "attempts" VALUES(2,5,1,'dad60c40178cb96683837a98',1798688449.67231,'success',1,NULL,NULL,NULL,1.7986884497555949688e+09,0,'',NULL);
INSERT INTO "attempts" VALUES(2,6,1,'3cb4bbc69f859f6cf93582a1',1.79868844975568890572e+09,'success',1,NULL,NULL,NULL,1.79868844983892512321e+09,0,'',NULL);
INSERT INTO "attempts" VALUES(3,1,1,'352fdb6a321e9741f46e791a',1.79868845004303693771e+09,'success',1,NULL,NULL,NULL,1.79868845013380694389e+09,0,'',NULL);
INSERT INTO "attempts" VALUES(3,2,1,'34500b80aa51faf5ad610af8',1.79868845013391017914e+09,'success',1,NULL,NULL,NULL,1.79868845022582221031e+09,0,'',NULL);
INSERT INTO "attempts" VALUES(4,1,1,'2787b4770971522555e42d4e',1.7986884504272813797e+09,'success',1,NULL,NULL,NULL,1.79868845052397799492e+09,0,'',NULL);
INSERT INTO "attempts" VALUES(4,2,1,'cb783978f9dfef13d454c592',1.79868845052483296394e+09,'failed',1,NULL,NULL,NULL,1.79868845052778172493e+09,1,'exit code 1',NULL);
CREATE TABLE catalog_revision (number INTEGER NOT NULL);
INSERT INTO "catalog_revision" VALUES(2);
CREATE TABLE chains (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    active INTEGER,                      -- the active version, if any
    files TEXT NOT NULL                  -- digests of the files that it was last activated from
) WITHOUT ROWID;
INSERT INTO "chains" VALUES('ERP',1,'{"chains/chains.yaml": "53e78b102dd821d9d5223dd63ef1bf4412513eb4ed354442f2c0f8f36319b8ee", "pc.yaml": "45589f0ec736088458c8be7ad53b1d839a9d9b6e76cbb615a2f25afeda4fd8db"}');
INSERT INTO "chains" VALUES('SALES',1,'{"chains/chains.yaml": "53e78b102dd821d9d5223dd63ef1bf4412513eb4ed354442f2c0f8f36319b8ee", "pc.yaml": "45589f0ec736088458c8be7ad53b1d839a9d9b6e76cbb615a2f25afeda4fd8db"}');
CREATE TABLE collected (
    chain TEXT NOT NULL COLLATE NOCASE,
    event TEXT NOT NULL COLLATE NOCASE,
    at REAL NOT NULL,
    request TEXT NOT NULL,
    PRIMARY KEY (chain, event)
) WITHOUT ROWID;
CREATE TABLE deliveries (
    address TEXT NOT NULL,
    signature TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (address, signature)
) WITHOUT ROWID;
CREATE TABLE environments (
    run INTEGER PRIMARY KEY,
    variables TEXT NOT NULL,
    secrets TEXT NOT NULL
);
CREATE TABLE fired_chain_links (
    run INTEGER NOT NULL,
    chain TEXT NOT NULL COLLATE NOCASE,
    outcome TEXT NOT NULL,
    PRIMARY KEY (run, chain, outcome)
) WITHOUT ROWID;
CREATE TABLE heard (
    key TEXT NOT NULL,
    address TEXT NOT NULL,               -- a digest, or * once it is acknowledged
    at REAL NOT NULL,
    run INTEGER,
    letter INTEGER,                      -- the message that tells it
    PRIMARY KEY (key, address)
) WITHOUT ROWID;
CREATE TABLE held_starts (
    id INTEGER PRIMARY KEY,
    chain TEXT NOT NULL COLLATE NOCASE,
    request TEXT NOT NULL
);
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
INSERT INTO "instances" VALUES(1,1,'LOAD',0,'success','success',NULL,0,0,1,0,1.79868844873352074623e+09,1.79868844884772276878e+09,0,'','{"request":"1","rows":"4","rejected":"0"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "instances" VALUES(1,2,'GATE',1,'success','success',NULL,0,0,1,0,1.79868844884855341911e+09,1.79868844885145354271e+09,0,'',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "instances" VALUES(1,3,'CUBE',2,'success','success',NULL,0,0,1,0,1.79868844885200023651e+09,1.79868844893978905678e+09,0,'','{"request":"2","rows":"4","rejected":"0"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "instances" VALUES(1,4,'MART',3,'success','success',NULL,0,0,1,0,1.79868844893985366821e+09,1.79868844902375435829e+09,0,'','{"request":"3","rows":"4","rejected":"0"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "instances" VALUES(1,5,'ITEMS',4,'success','success',NULL,0,0,1,0,1.79868844902381086349e+09,1.79868844910763525963e+09,0,'','{"request":"4","rows":"3","rejected":"0"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "instances" VALUES(1,6,'SHELVES',5,'success','success',NULL,0,0,1,0,1.79868844910769176483e+09,1.79868844918819522858e+09,0,'','{"request":"5","rows":"3","rejected":"0"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "instances" VALUES(2,1,'LOAD',0,'success','success',NULL,0,0,1,0,1.79868844939110183716e+09,1.79868844948797655106e+09,0,'','{"request":"6","rows":"2","rejected":"0"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "instances" VALUES(2,2,'GATE',1,'success','success',NULL,0,0,1,0,1.79868844948880362511e+09,1.79868844949173927307e+09,0,'',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "instances" VALUES(2,3,'CUBE',2,'success','success',NULL,0,0,1,0,1.79868844949232125282e+09,1.79868844958006858826e+09,0,'','{"request":"7","rows":"2","rejected":"0"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "instances" VALUES(2,4,'MART',3,'success','success',NULL,0,0,1,0,1.79868844958012723923e+09,1.79868844967224812508e+09,0,'','{"request":"8","rows":"2","rejected":"0"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "instances" VALUES(2,5,'ITEMS',4,'success','success',NULL,0,0,1,0,1798688449.67231,1.79868844975563359261e+09,0,'','{"request":"9","rows":"2","rejected":"0"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "instances" VALUES(2,6,'SHELVES',5,'success','success',NULL,0,0,1,0,1.79868844975568890572e+09,1.79868844983896422386e+09,0,'','{"request":"10","rows":"2","rejected":"0"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "instances" VALUES(3,1,'ORDERS',0,'success','success',NULL,0,0,1,0,1.79868845004303693771e+09,1.79868845013384699821e+09,0,'','{"request":"11","rows":"2","rejected":"0"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "instances" VALUES(3,2,'DAY',1,'success','success',NULL,0,0,1,0,1.79868845013391017914e+09,1.79868845022586297989e+09,0,'','{"request":"12","rows":"2","rejected":"0"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "instances" VALUES(4,1,'LOAD',0,'success','success',NULL,0,0,1,0,1.7986884504272813797e+09,1.79868845052401781082e+09,0,'','{"request":"13","rows":"1","rejected":"0"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "instances" VALUES(4,2,'GATE',1,'success','failed',NULL,0,0,1,0,1.79868845052483296394e+09,1.79868845052781701088e+09,1,'exit code 1',NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE listeners (
    kind TEXT NOT NULL,                  -- event or chain
    name TEXT NOT NULL COLLATE NOCASE,
    chain TEXT NOT NULL COLLATE NOCASE,
    PRIMARY KEY (kind, name, chain)
) WITHOUT ROWID;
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
INSERT INTO "notes" VALUES(1.79868844852278733253e+09,'activated version 1',NULL,'SALES',NULL,'root',NULL);
INSERT INTO "notes" VALUES(1.79868844852286481857e+09,'activated version 1',NULL,'ERP',NULL,'root',NULL);
INSERT INTO "notes" VALUES(1.79868844872836041451e+09,'started',1,'SALES',NULL,'root',NULL);
INSERT INTO "notes" VALUES(1.79868844938624405861e+09,'started',2,'SALES',NULL,'root',NULL);
INSERT INTO "notes" VALUES(1.7986884500381360054e+09,'started',3,'ERP',NULL,'root',NULL);
INSERT INTO "notes" VALUES(1.79868845042223119736e+09,'started',4,'SALES',NULL,'root',NULL);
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
CREATE TABLE pauses (
    chain TEXT PRIMARY KEY COLLATE NOCASE,  -- empty for all chains
    at REAL NOT NULL,
    user TEXT NOT NULL,
    reason TEXT
) WITHOUT ROWID;
CREATE TABLE raise_marks (
    chain TEXT NOT NULL COLLATE NOCASE,
    step TEXT NOT NULL COLLATE NOCASE,
    event TEXT NOT NULL COLLATE NOCASE,  -- empty for the mark set at activation
    raise_id INTEGER NOT NULL,
    reserved_until REAL NOT NULL,        -- raises before this belong to the repair of a wait that gave up
    PRIMARY KEY (chain, step, event)
) WITHOUT ROWID;
CREATE TABLE raises (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    event TEXT NOT NULL COLLATE NOCASE,
    at REAL NOT NULL,
    params TEXT NOT NULL,                -- masked
    origin TEXT NOT NULL
);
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
INSERT INTO "runs" VALUES(1,'SALES',1,'success','manual','2026-12-02','UTC','a736ba670133f9353cced91e',1.79868844872550773621e+09,'C','queue','{}','{}','[]','[]',NULL,NULL,1,'root',NULL,NULL,NULL,0,0,NULL,1.79868844872875452042e+09,1.79868844918837571144e+09,NULL,NULL,'',NULL,0,NULL,NULL,'1-0015b0d7',0,0,0,0,0,NULL,0,0);
INSERT INTO "runs" VALUES(2,'SALES',1,'success','manual','2026-12-03','UTC','efd5b109a80c9c31713d60e8',1.79868844938342165947e+09,'C','queue','{}','{}','[]','[]',NULL,NULL,1,'root',NULL,NULL,NULL,0,0,NULL,1.79868844938661932945e+09,1.79868844983917045593e+09,NULL,NULL,'',NULL,0,NULL,NULL,'2-80d0d026',0,0,0,0,0,NULL,0,0);
INSERT INTO "runs" VALUES(3,'ERP',1,'success','manual','2026-12-01','UTC','5118d2100c4300e16f495040',1.79868845003526353836e+09,'C','queue','{}','{}','[]','[]',NULL,NULL,1,'root',NULL,NULL,NULL,0,0,NULL,1.79868845003851318359e+09,1.79868845022611403465e+09,NULL,NULL,'',NULL,0,NULL,NULL,'3-4323a205',0,0,0,0,0,NULL,0,0);
INSERT INTO "runs" VALUES(4,'SALES',1,'failed','manual','2026-12-04','UTC','250eeaa2c6309e66d5e1f0ae',1.79868845041938233376e+09,'C','queue','{}','{}','[]','[]',NULL,NULL,1,'root',NULL,NULL,NULL,0,0,NULL,1.79868845042262244225e+09,1.79868845052820324898e+09,NULL,NULL,'',NULL,0,NULL,NULL,'4-2926f173',0,0,0,0,0,NULL,0,0);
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
CREATE TABLE seen_files (
    chain TEXT NOT NULL COLLATE NOCASE,
    step TEXT NOT NULL COLLATE NOCASE,   -- empty for the chain's start
    path BLOB NOT NULL,
    signature TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (chain, step, path)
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
INSERT INTO "versions" VALUES('SALES',1,1.79868844852262043953e+09,'root',NULL,'{"name":"SALES","start":{}}','[{"name":"LOAD","after":[["start","success"]],"type":"infopackage","params":{"target":"psa","fields":{"id":"integer","shelf":"text","amount":"integer"},"file":"inbox/sales_*.csv","optional":true,"changed":"replace","settle":0.0}},{"name":"GATE","after":[["LOAD","success"]],"params":{"run":"test ! -e closed"}},{"name":"CUBE","after":[["GATE","success"]],"type":"dtp","params":{"source":"psa","target":"cube"}},{"name":"MART","after":[["CUBE","success"]],"type":"dtp","params":{"source":"cube","target":"mart"}},{"name":"ITEMS","after":[["MART","success"]],"type":"dtp","params":{"source":"psa","target":"items","key":["id"]}},{"name":"SHELVES","after":[["ITEMS","success"]],"type":"dtp","params":{"source":"items","target":"shelves","key":["shelf"],"latest_by":"amount"}}]');
INSERT INTO "versions" VALUES('ERP',1,1.79868844852282500267e+09,'root',NULL,'{"name":"ERP","start":{}}','[{"name":"ORDERS","after":[["start","success"]],"type":"infopackage","params":{"target":"psa_orders","source":"warehouse","query":"select * from orders","delta_by":"id"}},{"name":"DAY","after":[["ORDERS","success"]],"type":"infopackage","params":{"target":"psa_days","source":"warehouse","query":"select id from orders where day = :run_date"}}]');
CREATE TABLE watchdog_passes (
    watchdog TEXT PRIMARY KEY COLLATE NOCASE,
    at REAL NOT NULL,
    since REAL NOT NULL,                 -- how far back it looked
    chains TEXT NOT NULL
) WITHOUT ROWID;
CREATE UNIQUE INDEX "idx__sqlite_migrations_migration_set_name"
    ON "_sqlite_migrations" ("migration_set", "name");
CREATE INDEX outbox_due ON outbox (due, address);
CREATE INDEX outbox_by_address ON outbox (address, signature);
CREATE INDEX heard_by_run ON heard (run);
CREATE INDEX heard_by_letter ON heard (letter) WHERE letter IS NOT NULL;
CREATE INDEX schedules_due ON schedules (next_slot) WHERE scheduled;
CREATE INDEX schedules_by_kind ON schedules (kind) WHERE scheduled;
CREATE INDEX listeners_by_chain ON listeners (chain);
CREATE UNIQUE INDEX runs_one_for_a_slot ON runs (chain, slot) WHERE trigger = 'clock';
CREATE UNIQUE INDEX runs_one_next_day ON runs (previous) WHERE previous IS NOT NULL;
CREATE INDEX runs_by_chain ON runs (chain, id);
CREATE INDEX runs_by_end ON runs (ended);
CREATE INDEX runs_by_status ON runs (status, chain);
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX runs_resumable ON runs (id) WHERE resumable;
CREATE INDEX instances_waiting ON instances (run) WHERE status = 'waiting';
CREATE INDEX attempts_holding_locks ON attempts (lock) WHERE lock IS NOT NULL AND status = 'running';
CREATE INDEX notes_by_run ON notes (run);
CREATE INDEX raises_by_event ON raises (event, id);
CREATE INDEX runs_red ON runs (chain, id, parent, status, acknowledged)
    WHERE status IN ('failed', 'crashed') AND NOT acknowledged;
CREATE INDEX runs_passed_over ON runs (ended)
    WHERE (status = 'superseded' OR skip_cause IN ('outage', 'behind')) AND NOT acknowledged;
CREATE INDEX runs_live_deadlines ON runs (deadline) WHERE ended IS NULL AND deadline IS NOT NULL;
CREATE INDEX runs_by_deadline ON runs (chain, deadline) WHERE deadline IS NOT NULL;
CREATE INDEX attempts_on_queues ON attempts (run) WHERE queue IS NOT NULL AND status = 'running';
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',4);
COMMIT;
PRAGMA user_version = 1;
