"""The daemon in the background. Its spawner has passed on the lock."""

import sys
from pathlib import Path

from pcli.daemon.main import serve
from pcli.definition.opening import reopen_state

root, folder, lock = sys.argv[1:]
serve(reopen_state(Path(root), Path(folder)), int(lock), to_terminal=False)
