"""The rules for `${…}`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pcli.chains.check.subject import Subject
from pcli.chains.yaml.scalars import HINTED_PROBLEMS
from pcli.core.chain import FileItems, Notify, Step
from pcli.core.placeholders import Placeholder, find_placeholders
from pcli.core.text import spelling
from pcli.errors import did_you_mean

_ROOTS = ("params", "steps", "run", "env", "connections")
_RUN_VARIABLES = {"id": "PC_RUN_ID", "chain": "PC_CHAIN", "date": "PC_RUN_DATE", "file": "PC_FILE"}


class _Reference(NamedTuple):
    step: Step
    key: str
    source: str
    placeholder: Placeholder


def check_placeholders(subject: Subject, order: list[str] | None) -> None:
    """`order` has each step after those that it follows."""
    names = {step.name.lower(): step.name for step in subject.chain.steps}
    references = []
    _check_param_order(subject)
    for step, key, placeholder in _filled(subject):
        if step and key in step.params and step.is_item(placeholder):
            continue
        if mistake := _mistake(subject, placeholder, names):
            subject.report("bad-placeholder", f"{placeholder} {mistake}", step, key)
        elif placeholder.root == "connections":
            if not (step and key == "env"):
                message = f"{placeholder} may hold a password, so it can stand only in a step's `env`."
                subject.report("bad-placeholder", message, step, key)
        elif placeholder.root == "steps" and step:
            source = names[placeholder.path.partition(".")[0].lower()]
            if not (key == "notify" and source == step.name):
                references.append(_Reference(step, key, source, placeholder))
        elif placeholder.root == "steps" and key != "notify":
            message = f"{placeholder} has no value yet when the run starts. Put it on the step that needs it."
            subject.report("bad-placeholder", message, None, key)
    for step, key, source, placeholder in _premature(subject, references, order) if order else ():
        message = f"{placeholder} may have no value yet, for {source} does not come before {step.name}."
        subject.report("bad-placeholder", f"{message} Link the two with `after`.", step, key)


def _check_param_order(subject: Subject) -> None:
    """Defaults are filled in from the top down."""
    unfilled = {name.lower() for name in subject.chain.params}
    for name, default in subject.chain.params.items():
        for placeholder in placeholders_in(default):
            if placeholder.root == "params" and placeholder.path.lower() in unfilled:
                message = f"the default of {name} can name only params above it, not {placeholder}."
                subject.report("bad-placeholder", message, None, "params")
        unfilled.discard(name.lower())


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, FileItems):
        yield value.file
    elif isinstance(value, Notify):
        yield from texts_in((value.to, value.subject, value.text))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def placeholders_in(value: Any) -> list[Placeholder]:
    if not value or (isinstance(value, str) and "${" not in value):
        return []
    return list(dict.fromkeys(each for text in texts_in(value) for each in find_placeholders(text)))


def _filled(subject: Subject) -> Iterator[tuple[Step | None, str, Placeholder]]:
    """Each placeholder that will be filled in. Those in code are reported on the way."""
    chain = subject.chain
    fields = {"env": chain.env, "params": chain.params, "notify": chain.notify, "start": chain.start.file}
    for key, value in fields.items():
        yield from ((None, key, placeholder) for placeholder in placeholders_in(value))
    for step, kind, _ in subject.typed.values():
        for key, value in (*step.params.items(), ("notify", step.notify), ("for_each", step.for_each)):
            for placeholder in placeholders_in(value):
                if key in kind.late_keys and str(placeholder).lower() == "${delta.from}":
                    continue
                if not kind.is_code(key, value):
                    yield step, key, placeholder
                elif placeholder.root in _ROOTS:  # any other belongs to the code's own language
                    file_key = next(
                        (a for a, b in kind.file_keys.items() if b == key and a in step.params), key
                    )
                    subject.report(
                        "placeholder-in-code", _instead(placeholder, kind.code_keys[key]), step, file_key
                    )


def _instead(placeholder: Placeholder, language: str) -> str:
    root, path = placeholder
    if language == "condition":
        return f"a condition names values directly. Write {root}.{path} in place of {placeholder}."
    if language == "sql":
        if root == "params":
            advice = f"Write :{path}, with no quotes."
        elif root == "run" and path.lower().partition(":")[0] in ("date", "id"):
            advice = f"Write :run_{path.lower().partition(':')[0]}, with no quotes."
        else:
            advice = "SQL has :run_date, :run_id and each param as :NAME. Pass the value as a param."
        return f"{placeholder} is not filled in inside SQL. {advice}"
    variable = (
        _RUN_VARIABLES.get(path.lower()) if root == "run" else path if root in ("params", "env") else None
    )
    if variable and re.fullmatch(r"\w+", variable):
        advice = f'Write "${variable}".'
    else:
        name = re.sub(r"\W", "_", path.partition(":")[0].rpartition(".")[2]).upper()
        advice = f'Give the step `env: {{{name}: "{placeholder}"}}`, and write "${name}".'
    return f"{placeholder} is not filled in inside shell text. {advice}"


def _mistake(subject: Subject, placeholder: Placeholder, steps: dict[str, str]) -> str:
    root, path = placeholder
    if root == "delta":
        return "has no value here. Only the `path` of a load can hold ${delta.from}."
    if root not in _ROOTS:
        hint = did_you_mean(root, _ROOTS) or "For a literal ${, write $${."
        return f"is no placeholder: they begin with params, steps, run, env or connections. {hint}"
    if root == "params" and subject.knows("params") and spelling(path, subject.chain.params) is None:
        hint = did_you_mean(path, subject.chain.params) or "Declare it under `params`."
        return f"names no param of this chain. {hint}"
    if root == "env" and not re.fullmatch(r"[^\s:=]+", path):
        return "names no variable. Write ${env.NAME}."
    if root == "run" and path.lower() not in _RUN_VARIABLES and not re.fullmatch("(?i)date:.+", path):
        return "is not known. A run has id, chain, file, date and date:FORMAT."
    step, _, key = path.partition(".")
    if root == "steps" and step.lower() not in steps:
        hint = did_you_mean(step, steps.values()) if len(subject.problems) < HINTED_PROBLEMS else ""
        return f"names no step of this chain. {hint}"
    return f"names no output. Write ${{steps.{step}.KEY}}." if root == "steps" and not key else ""


def _premature(subject: Subject, references: list[_Reference], order: list[str]) -> list[_Reference]:
    """Those whose source does not precede the step. One pass, with a bit for each source."""
    steps = {step.name: step for step in subject.chain.steps}
    far = [each for each in references if all(link.source != each.source for link in each.step.after)]
    if not far or any(problem.code in ("unknown-step", "no-link") for problem in subject.modified.problems):
        return []
    bits = {source: n for n, source in enumerate(dict.fromkeys(each.source for each in far))}
    before: dict[str, int] = {}
    for name in order:
        before[name] = 0
        for source in (link.source for link in steps[name].after):
            before[name] |= before.get(source, 0) | (1 << bits[source] if source in bits else 0)

    def precedes(each: _Reference) -> bool:
        if each.step.is_cleanup:
            return not steps[each.source].is_cleanup
        return bool(before[each.step.name] >> bits[each.source] & 1)

    return [each for each in far if not precedes(each)]
