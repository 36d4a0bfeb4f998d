"""What gives way on a small terminal."""

import io

from rich.console import Console

from pcli.cli.screens.console import Prose, Screen
from pcli.cli.screens.runs import progress, runs_table
from pcli.core.run import Run
from pcli.reports.run import RunReport, RunSummary, StepReport

CAUSE = "LOAD: could not connect to erp.example.com on port 5432: timed out"


def lines_of(screen, width=80):
    console = Console(file=io.StringIO(), width=width)
    console.print(screen)
    return console.file.getvalue().splitlines()


def a_run(number=1, status="success", **facts):
    return Run(number, "NIGHTLY_SALES", 1, status, "manual", "2027-01-01", "UTC", "", 1, started=1, **facts)


def test_the_log_keeps_a_cause_whole_at_80_columns_and_on_its_row_at_160():
    listed = runs_table([RunSummary(a_run(status="failed", ended=9), remark=CAUSE)], 10)
    assert lines_of(listed)[2].strip() == CAUSE
    assert lines_of(listed, 160)[1].endswith(f"manual   {CAUSE}")


def test_a_long_cause_keeps_its_file_line_and_value_and_an_endless_one_is_cut():
    def below(cause):
        return lines_of(runs_table([RunSummary(a_run(status="failed", ended=9), remark=cause)], 10))[2:]

    cause = "LOAD: 1 row rejected, with `max_errors` at 0, so no row landed. inbox/sales.csv:3: amount: 'x'."
    assert " ".join(below(cause)).split() == cause.split()
    assert [line.endswith("…") for line in below(cause * 9)] == [False, False, False, True]


def test_green_subchains_share_a_row_but_a_red_or_repaired_one_keeps_its_own():
    green = [a_run(number, parent=1) for number in (6, 5, 4)]
    listed = [*map(RunSummary, [*green, a_run(3, parent=1, round=1), a_run(2, "failed", parent=1), a_run()])]
    folded = lines_of(runs_table(listed, 10, fold_green=True), 160)
    assert [line.split()[0] for line in folded[1:]] == ["1", "2", "3", "└"]
    assert "repaired" in folded[3]
    assert len(lines_of(runs_table(listed, 10), 160)) == 7


def test_a_live_table_fills_its_rows_with_what_runs_and_what_has_just_ended():
    steps = [StepReport(f"S{n}", "command", "success", started=1, ended=2 + n) for n in range(38)]
    steps += [StepReport("NOW", "command", "running", started=40), StepReport("LATER", "command", "not_run")]
    lines = lines_of(Screen(progress(RunReport(a_run(status="running"), steps, 50), live_rows=16)))
    assert [line.split()[0] for line in lines[5:]] == [*(f"S{n}" for n in range(23, 38)), "NOW"]


def test_prose_is_folded_between_words_and_never_inside_a_path_or_command():
    folded = Prose("no file /a/long/path/to/it.csv here, so run `pc repair 1` now").folded(20)
    assert folded.plain.split("\n  ") == [
        "no file",
        "/a/long/path/to/it.csv",
        "here, so run",
        "`pc repair 1` now",
    ]
