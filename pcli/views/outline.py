"""A chain as an indented list. Each step stands once, below all that it follows, and names its links."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from pcli.model.chain import END, START, SUCCESS, Chain, Step
from pcli.views.console import plain, table
from pcli.views.diagram import notes_on
from pcli.views.sketch import link_style

_DEEPEST = 6  # levels of indentation


def outline(chain: Chain) -> RenderableType:
    followers = defaultdict(list)
    for step in chain.steps:
        for link in step.after:
            followers[link.source].append(step.name)
    forks = {name for name, names in followers.items() if len(names) > 1}
    depth_after = {name: int(name in forks) for name in (START, END)}
    rows = []
    for step in _in_order({step.name: step for step in chain.steps}, followers):
        is_join = len(step.after) > 1
        depth = max(0, min(depth_after.get(link.source, 0) for link in step.after) - is_join)
        depth_after[step.name] = depth + (step.name in forks)
        begins_branch = not is_join and step.after[0].source in forks
        indent = "  " * min(depth, _DEEPEST)
        name = f"{indent[2:]}• {step.name}" if begins_branch else f"{indent}{step.name}"
        rows.append([plain(name), plain(", ".join(notes_on(step)), "dim"), _links(step)])
    return table(["Step", "Type", "After"], rows, fold=["Type", "After"])


def _in_order(steps: dict[str, Step], followers: defaultdict[str, list[str]]) -> Iterator[Step]:
    """A branch is followed to its end before the next begins. Steps in or behind a cycle come last."""
    unmet = {name: len(step.after) for name, step in steps.items()}
    pending = [END, START]
    while pending:
        if (name := pending.pop()) in unmet:
            yield steps[name]
        for follower in reversed(followers[name]):
            unmet[follower] -= 1
            if not unmet[follower]:
                pending.append(follower)
    yield from (steps[name] for name, count in unmet.items() if count)


def _links(step: Step) -> Text:
    text = Text()
    for link in step.after:
        text.append(f", {link.source}" if text else link.source)
        if link.on != SUCCESS:
            text.append_text(plain(f" ({link.on})", link_style(link.on)))
    return text
