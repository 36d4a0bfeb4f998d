"""The project that the harness torments. Its steps keep their own record, which owes nothing to pc."""

import json

SECRET = "hunter2-of-the-soak"
PERIODS = {
    "ONCE": 3,
    "EVERY_SLOT": 5,
    "SKIPPING": 2,
    "SIDE_BY_SIDE": 6,
    "META": 7,
    "WAITING": 6,
    "FANNING": 7,
}  # seconds
RETRIES = {"FLAKY": 2, "AGAIN": 1, "PICKY": 1}  # by step; the others have none
LOCK, REMOTE_LOCK, HOST_LOCK = "ERP", "GPU", "BOOKS"
ITEMS = {"FLAKY": {"a", "b", "c"}, "CALLS": {"x", "y"}}  # of FANNING
RANGE = ["2026-01-01", "2026-01-02", "2026-01-03"]  # of each backfill
MAY_OVERLAP = {"BACKFILLED", "SIDE_BY_SIDE", "REMOTE", "ASKING", "ON_HOST"}
QUEUE = "far"
DROP, WAREHOUSE, ROWS = "drop", "warehouse.db", 2000  # the SFTP server's folder; the rows of each file there
CURRENT, STATE = "current", ".pc"  # the link to the release, and the state that all releases share

# Every attempt notes its begin and end in its step's ledger. While it works it signs the lists of its chain
# and its lock ten times a second, so two that overlap leave their names interleaved.
_STEP = """
cd "$SITE" || exit 1
ticks=$1 manner=$2 PC_ATTEMPT_ID=${PC_ATTEMPT_ID%-host}
ledger=ledgers/$PC_CHAIN.$PC_STEP${ITEM:+.$ITEM}
[ "$manner" = stubborn ] && trap '' TERM
echo "begin $PC_RUN_ID $PC_ATTEMPT_ID" >> $ledger
echo "the password is $DB_PASSWORD"
while
    for list in $PC_CHAIN $3; do echo "$PC_RUN_ID $PC_ATTEMPT_ID" >> turns/$list; done
    [ $((ticks -= 1)) -ge 0 ]
do sleep 0.1; done
[ "$manner" = flaky ] && [ $((PC_RUN_ID % 3)) = 0 ] && [ $PC_ATTEMPT = 1 ] && exit 1
echo "end $PC_RUN_ID $PC_ATTEMPT_ID" >> $ledger
"""

# The first try of each run says "not yet".
_TRY = """
cd "$SITE" || exit 1
[ -e tmp/tried.$PC_RUN_ID ] || { touch tmp/tried.$PC_RUN_ID; exit 1; }
sleep 0.2
echo "end $PC_RUN_ID $PC_ATTEMPT_ID" >> ledgers/$PC_CHAIN.$PC_STEP
"""

_SETTINGS = """
max_runs: 8
state_dir: {state}
{mail}
watchdogs: {{QUIET: {{every: 15s, chains: [FROM_FILE], to: from_file@example.com}}}}
chain_defaults: {{step_defaults: {{kill_after: 1s}}}}
"""

_BROKER = "broker: {}\nworker_timeout: 6s"

_RETRY = {step: f"retry: {{times: {times}, wait: 1m, max_wait: 100ms}}" for step, times in RETRIES.items()}

# Each is its start, its other keys and its steps.
_CHAINS = {
    "ONCE": f"""
start: {{every: {PERIODS["ONCE"]}s, missed: once}}
steps:
  FLAKY: {{run: sh step.sh 3 flaky, after: start, {_RETRY["FLAKY"]}}}
  HOLD: {{run: sh step.sh 6 stubborn {LOCK}, after: FLAKY, lock: {LOCK}}}
  HANDLER: {{run: sh step.sh 1, after: {{HOLD: error}}}}
""",
    "EVERY_SLOT": f"""
start: {{every: {PERIODS["EVERY_SLOT"]}s, missed: all}}
steps:
  AGAIN: {{run: sh step.sh 2, after: start, {_RETRY["AGAIN"]}}}
  TELL: {{type: event, event: PASSED_ON, params: {{N: "run-${{run.id}}"}}, after: AGAIN}}
""",
    "SKIPPING": f"""
start: {{every: {PERIODS["SKIPPING"]}s, missed: skip}}
overlap: skip
steps:
  LONG: {{run: sh step.sh 15 stubborn, after: start}}
  TIDY: {{run: sh step.sh 1, after: end}}
""",
    "SIDE_BY_SIDE": f"""
start: {{every: {PERIODS["SIDE_BY_SIDE"]}s}}
overlap: allow
steps:
  LEFT: {{run: sh step.sh 4 stubborn {LOCK}, after: start, lock: {LOCK}}}
  AGAIN: {{run: sh step.sh 8, after: start, {_RETRY["AGAIN"]}}}
  JOINED: {{run: sh step.sh 1, after: [LEFT, AGAIN]}}
""",
    "META": f"""
start: {{every: {PERIODS["META"]}s}}
steps:
  CALL: {{type: chain, chain: SUB, after: start}}
  LAST: {{run: sh step.sh 2, after: CALL}}
""",
    "FANNING": f"""
start: {{every: {PERIODS["FANNING"]}s}}
steps:
  FLAKY: {{run: sh step.sh 2 flaky, for_each: {{ITEM: [a, b, c]}}, parallel: 2,
          after: start, {_RETRY["FLAKY"]}}}
  CALLS: {{type: chain, chain: SHARED, for_each: {{PART: [x, y]}}, after: FLAKY}}
""",
    "SHARED": """
start: api
params: {PART: none}
steps:
  NAP: {type: interrupt, delay: 500ms, after: start}
  WORK: {run: sh step.sh 2, after: NAP}
""",
    "SUB": f"""
start: api
steps:
  FLAKY: {{run: sh step.sh 3 flaky, after: start, {_RETRY["FLAKY"]}}}
  NAP: {{type: interrupt, delay: 500ms, after: FLAKY}}
  HOLD: {{run: sh step.sh 2 plain {LOCK}, after: NAP, lock: {LOCK}}}
""",
    "WAITING": f"""
start: {{every: {PERIODS["WAITING"]}s}}
steps:
  BESIDE: {{run: sh step.sh 4, after: start}}
  GATE: {{type: interrupt, event: GO, after: start}}
  PAST: {{run: sh step.sh 2, after: [BESIDE, GATE]}}
""",
    "FROM_EVENT": """
start: {event: [OUTSIDE, PASSED_ON]}
params: {N: none}
steps:
  WORK: {run: sh step.sh 2 flaky, after: start}
""",
    "FROM_FILE": """
start: {file: "${env.SITE}/inbox/*", settle: 200ms}
steps:
  WORK: {run: sh step.sh 3 flaky, after: start}
""",
    "FROM_SFTP": """
start: {file: "drop://in/*.csv", settle: 200ms}
steps:
  LOAD: {type: infopackage, file: "${run.file}", target: landed, fields: {file: text, n: integer}, settle: 0}
  SEND: {type: export, query: select * from landed, file: "drop://out/${run.id}.csv"}
""",
    "FOLLOWER": """
start: {after_chain: META}
steps:
  WORK: {run: sh step.sh 1, after: start}
""",
    "ASKING": """
start: api
overlap: allow
params: {N: none}
steps:
  READY: {type: interrupt, run: sh try.sh, every: 300ms, after: start}
  PICKY: {run: sh step.sh 1 flaky, retry: {times: 1, wait: 100ms, on: 1}, after: start}
  ASK: {type: approval, after: READY}
  APPROVED: {run: sh step.sh 1, if: not run.is_backfill, after: ASK}
  LEFT_OUT: {run: sh step.sh 1, if: run.trigger == "clock", after: start}
""",
    "BACKFILLED": """
start: api
overlap: allow
params: {R: none}
steps:
  WORK: {run: sh step.sh 2 flaky, after: start}
""",
    "TRIED": f"""
start: api
params: {{N: none}}
steps:
  HOLD: {{run: sh step.sh 2 flaky {LOCK}, after: start, lock: {LOCK}}}
  UNHEARD: {{type: event, event: PASSED_ON, params: {{N: "trial-${{run.id}}"}}, after: HOLD}}
""",
    "BY_HAND": f"""
start: api
params: {{N: none}}
steps:
  AGAIN: {{run: sh step.sh 3 plain {LOCK}, after: start, lock: {LOCK}, {_RETRY["AGAIN"]}}}
""",
}

_REMOTE = f"""
start: api
overlap: allow
params: {{N: none}}
steps:
  FAR: {{run: sh step.sh 5 stubborn {REMOTE_LOCK}, queue: {QUEUE}, lock: {REMOTE_LOCK}, after: start}}
  AGAIN: {{run: sh step.sh 8 flaky, queue: {QUEUE}, after: FAR, {_RETRY["AGAIN"]}}}
"""

# The step on the host shares a lock with one on this machine, which no check on the host can hold back.
_ON_HOST = f"""
start: api
overlap: allow
params: {{N: none}}
env: {{SITE: "${{env.SITE}}", DB_PASSWORD: "${{env.DB_PASSWORD}}"}}
steps:
  AGAIN: {{run: sh "$SITE/{CURRENT}/step.sh" 8 stubborn {HOST_LOCK}, host: other, lock: {HOST_LOCK},
          after: start, {_RETRY["AGAIN"]}}}
  HERE: {{run: sh step.sh 2 plain {HOST_LOCK}, lock: {HOST_LOCK}, after: {{AGAIN: always}}}}
"""


def mailbox(chain):
    """One for each chain, so that no report can pass for another chain's."""
    return f"{chain.lower()}@example.com"


def set_up(pc, mail, sshd, broker=None):
    """The project is a release below `pc.root`. All that must outlive a deploy lies beside the releases."""
    for folder in ("ledgers", "turns", "inbox", "tmp", DROP):
        (pc.root / folder).mkdir()
    pc.env["TMPDIR"] = str(pc.root / "tmp")
    (pc.root / CURRENT).symlink_to(pc.root / "releases/1")
    pc.env["PC_PROJECT"] = str(pc.root / CURRENT)
    pc.write("releases/1/step.sh", _STEP)
    pc.write("releases/1/try.sh", _TRY)
    pc.write("releases/1/.env", f"DB_PASSWORD={SECRET}\nSITE={pc.root}")
    settings = _SETTINGS.format(mail=mail.setting, state=pc.root / STATE)
    connections = {
        "other": sshd.connection() | {"timeout": "6s"},
        "drop": sshd.connection("sftp", str(pc.root / DROP)) | {"poll": "1s"},
        "warehouse": f"sqlite:///{pc.root / WAREHOUSE}",
    }
    settings += f"connections: {json.dumps(connections)}\n"
    pc.write("releases/1/pc.yaml", settings + (_BROKER.format(broker.url) if broker else ""))
    for name, text in (_CHAINS | {"ON_HOST": _ON_HOST} | ({"REMOTE": _REMOTE} if broker else {})).items():
        # Nobody has set up a message for FROM_FILE, so only the watchdog tells of it.
        notify = "" if name == "FROM_FILE" else f"notify: {{to: {mailbox(name)}}}"
        pc.write(f"releases/1/chains/{name.lower()}.yaml", f"chain: {name}\n{notify}{text}")
    pc("activate")
