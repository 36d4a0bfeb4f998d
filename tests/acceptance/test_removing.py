"""`pc remove` and `pc disconnect`."""

import pytest

from pcli.chains.edit import commands
from pcli.chains.edit.commands import Draft
from pcli.core.settings import Settings
from pcli.errors import PcError

HEAD = "chain: C  # ours\nstart: api\nsteps:\n  A: {run: a, after: start}\n  B: {run: b, after: A}\n"


def test_removing_a_step_links_its_neighbours_and_keeps_the_other_comments(pc):
    file = pc.write(
        "chains/c.yaml",
        """
        chain: C  # ours
        start: api
        steps:
          A: {run: echo a, after: start}

          # The middle
          B:
            run: echo b  # slow
            after: A
          # The end
          C:
            run: echo c
            after: B  # last
        """,
    )
    before = file.read_text()
    pc("remove", "C", "b")
    without = before.replace("  B:\n    run: echo b  # slow\n    after: A\n", "").replace(
        "after: B", "after: A"
    )
    assert file.read_text() == without
    pc("check")
    pc("disconnect", "C", "start", "C", code=2)
    pc("disconnect", "C", "A", "C")
    assert file.read_text() == without.replace("after: A  # last", "after: []  # last")
    pc("connect", "C", "start", "C")
    pc("check")


def edited(folder, step, edit, *words):
    file = folder / "chains/c.yaml"
    file.parent.mkdir()
    file.write_text(HEAD + step)
    draft = Draft(folder, Settings())
    edit(draft, draft.project_files.editable("C"), *words)
    return file.read_text().partition("  Z:")[2]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (" {run: z, after: [A, B]}  # both", " {run: z, after: A}  # both"),
        (" {after: B, run: z}", " {after: [], run: z}"),
        ("\n    after:\n      - B  # why\n    run: z", "\n    # why\n    run: z\n    after: []"),
        ("\n    run: z\n    after:\n      - A  # one\n      - B: error  # two",
         "\n    run: z\n    after:\n      - A  # one\n      # two"),
        ("\n    run: z\n    after:\n      b: always\n      A: success",
         "\n    run: z\n    after:\n      A: success"),
        ("\n    run: z\n    after: [B,  # one\n      A]", "\n    run: z\n    after: [# one\n      A]"),
    ],
)  # fmt: skip
def test_a_link_is_taken_out_however_it_is_written(tmp_path, before, after):
    assert edited(tmp_path, f"  Z:{before}\n", commands.disconnect, "B", "Z", None) == f"{after}\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (" {run: z, after: [A, B]}", " {run: z, after: A}"),
        (" {run: z, after: {B: error}}", " {run: z, after: []}"),
        ("\n    run: z\n    after:\n      - B  # why", "\n    run: z\n    after:\n      # why\n      - A"),
    ],
)
def test_a_follower_takes_over_the_links_of_a_step_that_is_removed(tmp_path, before, after):
    assert edited(tmp_path, f"  Z:{before}\n", commands.remove, "B") == f"{after}\n"


@pytest.mark.parametrize(
    "others",
    [
        "  Z: {run: [echo, '${steps.X.rows}'], after: X}\n  X: {run: x, after: B}\n",
        "  Z: {run: z, after: X}\n  X: {type: or, after: [B, {A: error}]}\n",
    ],
)
def test_a_removal_that_would_change_what_another_step_means_is_refused(tmp_path, others):
    with pytest.raises(PcError):
        edited(tmp_path, others, commands.remove, "X")
    assert (tmp_path / "chains/c.yaml").read_text() == HEAD + others
