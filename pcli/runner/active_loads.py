"""A load or transfer runs as the active version has it, whichever version its run holds.

Else an old run would write an old formula into a table that has since been rebuilt.
"""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pcli.core.chain import Chain
from pcli.core.placeholders import fill
from pcli.core.remedy import in_words, remedy
from pcli.core.run import item_label
from pcli.core.text import spelling
from pcli.errors import StepError
from pcli.runner.context import StepContext
from pcli.steps.loading import fills_feed, identity_of
from pcli.store import runs, versions
from pcli.warehouse.ledger.definitions import is_same_step
from pcli.warehouse.specs import Transfer

if TYPE_CHECKING:
    from pcli.chains.load_steps import LoadStep


def as_active(context: StepContext) -> StepContext:
    """Raises StepError if the run cannot do what is active now. A trial's draft stays as it is."""
    run, chain = context.of_run.run, context.of_run.chain
    if not fills_feed(context.step) or (run.version < 0 and context.trial and context.trial.draft):
        return context
    active = versions.ActiveChains(context.of_run.state)
    if active.numbers.get(run.chain.lower()) == run.version:  # a repair may have brought other defaults
        return _with_defaults(context, chain)
    if (heir := _heir(context, active)) is None:
        return context
    record = heir.record._replace(decision="keep") if run.version < 0 else heir.record
    step = replace(context.step, params=heir.step.params)
    return _with_defaults(context._replace(step=step, active_record=record), heir.chain)


def _heir(context: StepContext, active: versions.ActiveChains) -> LoadStep | None:
    """The active step that has this one's feed and tables. None if no active step fills its table."""
    from pcli.chains.load_steps import load_steps

    state, chain = context.of_run.state, context.of_run.chain
    (old,) = load_steps(state, [replace(chain, steps=(context.step,))])
    rival = None
    for name in sorted(active, key=lambda name: name != chain.name.lower()):
        fillers = [each for each in load_steps(state, [active[name]]) if _table(each) == _table(old)]
        alike = [each for each in fillers if _inputs(each) == _inputs(old)]
        # As at an activation, a definition tells more than a name, which can be reused.
        twins = [
            each
            for each in alike
            if is_same_step(each.identity.definition, old.identity.definition)
            and not old.identity.is_particular
        ]
        if heirs := twins or [each for each in alike if each.record.id == old.record.id]:
            return next((each for each in heirs if each.name == old.name), heirs[0])
        rival = rival or next(iter(fillers), None)
    if rival:
        raise _outdated(context, f"{old.typed.target} is now filled by {rival}, which cannot take its place")
    return None


def _table(step: LoadStep) -> tuple[str, str]:
    return step.typed.connection.lower(), step.typed.target.lower()


def _inputs(step: LoadStep) -> object:
    """What the rest of the run counts on: its gates guard a transfer's source, and its items are listed."""
    source = step.typed.source.lower() if isinstance(step.typed, Transfer) else None
    return source, {name.lower() for name in step.step.for_each}


def _with_defaults(context: StepContext, chain: Chain) -> StepContext:
    """Those that are part of the step's definition are `chain`'s, and so are those that the run lacks."""
    identity = identity_of(context.step, context.record, chain.params)
    given, bare = {name.lower() for name in context.given}, context.of_run.bare_scope
    params = dict(bare.params)
    for name, default in chain.params.items():
        known, key = spelling(name, params), name.lower()
        if default is None and not known and key in identity.used:
            raise _outdated(context, f"it now needs the param {name}", name)
        if default is not None and (
            not known or (key not in given and f"params.{key}" in identity.definition)
        ):
            params[known or name] = fill(default, bare._replace(params=params))
    own = copy(context.of_run)
    own.chain = replace(own.chain, params=chain.params, env=chain.env)
    own.bare_scope = bare._replace(params=params)
    vars(own).pop("scope", None)
    return context._replace(of_run=own)


def _outdated(context: StepContext, cause: str, *needed: str) -> StepError:
    state, run = context.of_run.state, context.of_run.run
    top = run
    for above in runs.ancestors(state, run):
        top = above if top.trigger == "parent" else top
    ways = [remedy("To go on without the step", "skip", run.id, item_label(context.step.name, context.item))]
    if versions.find_active(state, top.chain) and not run.trial:
        ways.insert(0, top.making_up([top.date], dict.fromkeys(needed)))
    return StepError(f"run {run.id} has this step from an older version, and {cause}.", hint=in_words(ways))
