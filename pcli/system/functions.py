"""Finding the function that `module:function` names."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from functools import reduce
from importlib import import_module

from pcli.errors import StepError


def find_function(target: str) -> Callable[..., object]:
    """The working folder is on the import path for a user's module."""
    module, _, name = target.partition(":")
    if not module.startswith("pcli."):
        sys.path.insert(0, os.getcwd())
        atexit.register(gc.unfreeze)  # a fork's frozen objects could keep the user's files from being flushed
    try:
        imported = import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        if module.startswith("pcli."):
            raise StepError(
                "pc was upgraded during this run, so the step has not begun.", hint="Repair the run."
            ) from None
        raise StepError(
            f"there is no module {module} in the project or among the installed packages."
        ) from None
    try:
        first, *others = name.split(".")
        function: Callable[..., object] = reduce(getattr, others, getattr(imported, first))
        return function
    except AttributeError:
        raise StepError(f"the module {module} has no function {name}.") from None
