from contextlib import suppress
from itertools import permutations

import pytest

from pcli.chains.edit import commands as editing
from pcli.chains.edit.commands import Draft
from pcli.chains.yaml.rendering import render_chain
from pcli.core.settings import Settings
from pcli.errors import PcError
from tests.reading import read, write

HEAD = "chain: C\nstart: api\n"


def edited(root, text, edit):
    write(root, {"chains/c.yaml": text if isinstance(text, bytes) else text.encode()})
    draft = Draft(root, Settings())
    edit(draft, draft.project_files.editable("c"))
    return (root / "chains/c.yaml").read_bytes().decode()


def add_step(draft, modified):
    editing.add(draft, modified, {"N": {"run": "echo a: b", "after": "start"}})


NEW = "  N:\n    run: 'echo a: b'\n    after: start\n"
SHORT = "  N: 'echo a: b'\n"
BLOCK = "  A:\n    run: echo\n    after: start\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("steps: {}  # none\n", f"steps:  # none\n{SHORT}"),
        ("steps:\n", f"steps:\n{SHORT}"),
        ("steps:\n  A: echo\n", f"steps:\n  A: echo\n{NEW}"),
        (f"steps:\n{BLOCK}".rstrip(), f"steps:\n{BLOCK}{NEW}"),
        (
            f"steps:\n{BLOCK}    # own\n\n# é\npriority:   A\n",
            f"steps:\n{BLOCK}    # own\n{NEW}\n# é\npriority:   A\n",
        ),
        (
            f"steps:\n{BLOCK}    description: |\n      x\n---\n",
            f"steps:\n{BLOCK}    description: |\n      x\n{NEW}---\n",
        ),
        (
            "steps:\n    A:\n        run: echo\n        after: start\n",
            "steps:\n    A:\n        run: echo\n        after: start\n"
            "    N:\n        run: 'echo a: b'\n        after: start\n",
        ),
        (
            "steps:\n  A: { run: echo, after: start }\n",
            "steps:\n  A: { run: echo, after: start }\n  N: {run: 'echo a: b', after: start}\n",
        ),
        (
            "steps: {A: {run: 😀, after: start},}\n",
            "steps: {A: {run: 😀, after: start}, N: {run: 'echo a: b', after: start},}\n",
        ),
    ],
)
def test_a_new_step_follows_the_files_style_and_moves_nothing(tmp_path, before, after):
    assert edited(tmp_path, HEAD + before, add_step) == HEAD + after


def test_an_edit_keeps_line_ends_and_byte_order_mark(tmp_path):
    before = f"\ufeff{HEAD}steps:\n{BLOCK}"
    assert edited(tmp_path, before.replace("\n", "\r\n"), add_step) == (before + NEW).replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("after: B  # why", "after: [B, {A: error}]  # why"),
        ("after: [ b ]", "after: [ b, {A: error} ]"),
        ("after: [B: always]", "after: [B: always, {A: error}]"),
        ("after: {B: always}", "after: {B: always, A: error}"),
        ("after:\n    - B  # why", "after:\n    - B  # why\n    - {A: error}"),
        ("after:\n      B: always", "after:\n      B: always\n      A: error"),
        ("after:", "after: {A: error}"),
        ("retry: 1", "retry: 1\n    after: {A: error}"),
        ("after: A", "after: {A: error}"),
        ("after: [a, B]", "after: [{A: error}, B]"),
        ("after: {A: always}", "after: {A: error}"),
        ("<<: {after: B}", "<<: {after: B}\n    after: [B, {A: error}]"),
    ],
)
def test_a_new_link_joins_any_form_of_after(tmp_path, before, after):
    text = f"{HEAD}steps:\n{BLOCK}{BLOCK.replace('A', 'B')}  T:\n    run: echo\n    "
    result = edited(tmp_path, f"{text}{before}\n", lambda *chain: editing.connect(*chain, "a", "t", "error"))
    assert result == f"{text}{after}\n"


@pytest.mark.parametrize(
    ("link", "says"),
    [
        (("B", "A", "success"), "cycle"),
        (("A", "B", "maybe"), "never ends in maybe"),
        (("AA", "B", "success"), "Did you mean A?"),
        (("start", "B", "success"), "anchor"),
    ],
)
def test_an_edit_that_would_do_harm_writes_nothing(tmp_path, link, says):
    shared = "  D: *b\n" if says == "anchor" else ""
    text = f"{HEAD}steps:\n{BLOCK}  B: &b {{run: echo, after: A}}\n{shared}"
    with pytest.raises(PcError, match=says):
        edited(tmp_path, text, lambda *chain: editing.connect(*chain, *link))
    assert (tmp_path / "chains/c.yaml").read_text() == text


def test_a_copy_keeps_comments_and_leaves_variants_and_neighbours_behind(tmp_path):
    own = "# About C\nchain: C  # name\nstart: {daily: 06:00}\n"
    steps = "steps:\n  A: {variant: V, after: start}  # why\n"
    text = f"chain: B\nstart: api\nsteps:\n{BLOCK}---\n{own}# shared\nvariants:\n  V: {{run: echo}}\n{steps}"
    assert edited(tmp_path, text, lambda draft, _: editing.copy(draft, "c", "NEW")) == text
    assert (tmp_path / "chains/new.yaml").read_text() == own.replace(": C", ": NEW") + steps


def test_a_copy_of_a_chain_that_leans_on_a_variants_anchor_stands_alone(tmp_path):
    text = (
        f"variants:\n  V: &a {{run: echo, env: {{P: 0010}}}}\n{HEAD}steps:\n  A: {{<<: *a, after: start}}\n"
    )
    edited(tmp_path, text, lambda draft, _: editing.copy(draft, "c", "NEW"))
    chains = Draft(tmp_path, Settings()).project_files.chains
    assert chains["new"].chain.steps == chains["c"].chain.steps


LINE = """steps:
  A: echo a  # first
  B: |
    echo b

      echo more
  C:
    run: echo c
  D:
    "echo
    d"
  E: {run: echo e, after: {C: error}}
"""


@pytest.mark.parametrize("short", [LINE, "steps: {A: echo a, B: {run: echo b}, C: 'echo c', D: x, E: y}\n"])
def test_an_edit_does_to_a_short_chain_what_it_does_to_its_long_form(tmp_path, short):
    def outcome(text, edit, *words):
        result = text
        with suppress(PcError):
            result = edited(tmp_path, text, lambda *chain: edit(*chain, *words))
        assert ("# first" in result) == ("# first" in text) or words == ("A",)
        files = read(tmp_path)
        return (files.chains | files.drafts)["c"].chain, result == text

    long = render_chain(read(tmp_path, short).chains["c"].chain)
    edits = [(editing.remove, name) for name in "ABCDE"]
    edits += [(editing.connect, *pair, "always") for pair in permutations("ABD", 2)]
    edits += [(editing.disconnect, *pair, None) for pair in zip(["start", *"ABC"], "ABCD", strict=True)]
    for edit in edits:
        assert outcome(short, *edit) == outcome(long, *edit), edit


def test_a_link_in_a_line_is_written_from_that_step_down(tmp_path):
    text = "steps:\n  A: echo a\n  B: echo b\n  C: echo c  # why\n  D: {run: echo d}\n"
    assert edited(tmp_path, text, lambda *chain: editing.connect(*chain, "B", "C", "always")) == (
        "steps:\n  A: echo a\n  B: echo b\n  C:\n    run: echo c  # why\n    after: {B: always}\n"
        "  D: {run: echo d, after: C}\n"
    )


@pytest.mark.parametrize(("name", "head"), [("new", ""), ("NEW", "chain: NEW\n")])
def test_a_copy_is_named_only_if_its_file_does_not_name_it(tmp_path, name, head):
    edited(
        tmp_path, f"{HEAD.replace('C', 'B')}{LINE}---\n# c\n{LINE}", lambda d, _: editing.copy(d, "c", name)
    )
    assert (tmp_path / "chains/new.yaml").read_text() == f"# c\n{head}{LINE}"
