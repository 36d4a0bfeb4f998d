"""The process of a `Call`: runs the function, and writes its outputs or the cause of its failure.

It imports little, since each step's process pays for every module again when it exits.
"""

import io
import json
import os
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager

from pcli.errors import PcError, StepError
from pcli.system.functions import find_function
from pcli.system.warnings import sendable_forms


def _as_text(value: object) -> str:
    if value is None:
        return ""
    return json.dumps(value, default=str) if isinstance(value, bool | list | tuple | dict) else str(value)


def _worked_off(result: object) -> object:
    """A function with `yield` or `async` does nothing until its result is used. Gives what it returns."""
    while isinstance(result, Generator | AsyncGenerator | Awaitable):
        if isinstance(result, Generator):
            result = _to_its_end(result)
        else:
            import asyncio

            result = asyncio.run(_awaited(result))
    return result


def _to_its_end(generator: Generator[object, None, object]) -> object:
    try:
        while True:
            next(generator)
    except StopIteration as end:
        return end.value


async def _awaited(result: object) -> object:
    while isinstance(result, Awaitable):
        result = await result
    if not isinstance(result, AsyncGenerator):
        return result
    async for _ in result:
        pass
    return None


def _yields(function: Callable[..., object]) -> bool:
    import inspect

    inner = inspect.unwrap(function)
    return inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)


def _call(target: str, args: list[object] | dict[str, object]) -> dict[str, str]:
    function = find_function(target)
    result = _worked_off(function(**args) if isinstance(args, dict) else function(*args))
    if isinstance(result, AbstractContextManager | AbstractAsyncContextManager) and _yields(function):
        raise StepError(f"{target} is a context manager, so a call does not run it. Call it from a function.")
    return {str(key): _as_text(value) for key, value in result.items()} if isinstance(result, Mapping) else {}


def main(call_file: str, result_file: str) -> int:
    with open(call_file) as file:
        target, args = json.load(file)
    os.unlink(call_file)
    sys.argv = [target]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # for the live table
    outputs, cause, sendable = {}, "", dict[str, str]()
    try:
        outputs = _call(target, args)
    except PcError as error:
        cause = str(error)
        sendable[cause] = f"{error.place}: {error.sendable}" if error.place else error.sendable
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        sys.__excepthook__(type(error), error.with_traceback(frames), frames)
        cause = f"{type(error).__name__}: {error}".strip()
        sendable[cause] = type(error).__name__
    result = {"outputs": outputs, "cause": cause, "sendable": sendable_forms | sendable}
    with open(result_file, "w", encoding="utf-8", errors="backslashreplace") as file:
        file.write(json.dumps(result, ensure_ascii=False))
    return 1 if cause else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
