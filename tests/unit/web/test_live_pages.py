"""The rules behind the pages: a shared rendering, the end of a log, parts of a list, and what is slower."""

from itertools import count

import pytest

from pcli.core.secrets import Masker
from pcli.store.timings import Sample, step_times
from pcli.system.logs import end_of_log
from pcli.web.html.links import Links
from pcli.web.pages import RecentPages

SECRET = "s3cr3t-value"


def test_refreshes_share_a_rendering_and_learn_when_the_next_comes_but_a_visit_gets_its_own():
    now = 0.0
    recent, render = RecentPages(lambda: now), count().__next__
    assert [recent.get("/", render, fresh=fresh)[0] for fresh in (False, False, True, False)] == [0, 0, 1, 1]
    now = 1.0
    shown, pause = recent.get("/", render, fresh=False)
    assert shown == 1
    now += pause
    assert now < 2
    assert recent.get("/", render, fresh=False)[0] == 2


@pytest.mark.parametrize("between", ["\n", ""])
def test_the_end_of_a_log_shows_no_part_of_a_secret_wherever_it_is_cut(tmp_path, between):
    log = tmp_path / "log"
    log.write_text((SECRET + between) * 5000 + SECRET[:5])
    for size in range(9000, 9020):
        data, before = end_of_log(log, size, Masker({SECRET}), is_growing=True)
        assert before and set(data.decode()) == {"*", *between}


@pytest.mark.parametrize(
    ("secrets", "written", "shown"),
    [
        ([SECRET], "working... 40%", "working... 40%"),
        ([SECRET], f"key {SECRET[:8]}", "key "),
        (["abc-123-ab"], "key abc-123-ab", "key "),  # its end is also its start
        (["inside", "xx-inside-yy"], "key xx-inside-y", "key "),
        ([], "to postgres://me:hunt", "to postgres"),
        ([], "with password='hunt er", "with "),
    ],
)
def test_a_line_with_no_end_is_shown_up_to_what_could_become_a_secret(tmp_path, secrets, written, shown):
    (log := tmp_path / "log").write_text(written)
    assert end_of_log(log, 1000, Masker(secrets), is_growing=True)[0].decode() == shown


@pytest.mark.parametrize("total", [0, 1, 9, 10, 11, 35])
def test_the_parts_of_a_list_lead_to_each_row_once(total):
    seen, query = [], {}
    while (part := Links("", "/", query).part("k", range(total), 10)).next:
        seen += part.rows
        query = {"k": part.next.removeprefix("/?k=").removesuffix("#k")}
    assert [*seen, *part.rows] == [*range(total)]
    assert Links("", "/", {"k": "999"}).part("k", range(total), 10).rows == part.rows


@pytest.mark.parametrize(
    ("seconds", "growth"),
    [
        ([10] * 18 + [30] * 2, 20),
        ([*range(100, 160)], 43.5),
        ([10] * 19 + [300], 0),
        ([0.01] * 10 + [0.2] * 10, 0),
        ([100] * 10 + [110] * 10, 0),
        ([30] * 10 + [10] * 10, 0),
        ([1, 30, 30], 0),
    ],
)
def test_a_step_has_grown_by_a_jump_or_by_creeping_but_not_by_one_odd_run(seconds, growth):
    assert step_times([Sample(0, each, None) for each in reversed(seconds)]).growth == growth
