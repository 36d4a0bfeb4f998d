"""With this folder on PYTHONPATH, Python's wall clock is off by the seconds in the file `offset` beside it.

The steady clocks stay right, as they do when a machine's clock is set.
"""

import datetime
import gc
import os
import time

_OFFSET = os.path.join(os.path.dirname(__file__), "offset")
_right_time = time.time


def _shifted_time():
    with open(_OFFSET, "rb") as file:
        return _right_time() + float(file.read())


time.time = _shifted_time
time.time_ns = lambda: int(_shifted_time() * 1e9)
# `datetime.now` asks the system itself. The class takes no assignment, and msgspec refuses a subclass.
gc.get_referents(vars(datetime.datetime))[0]["now"] = classmethod(
    lambda cls, tz=None: cls.fromtimestamp(_shifted_time(), tz)
)
