"""The check of the docs' examples can fail, and keeps them to their own servers."""

from datetime import date

import pytest

from tests.examples.__main__ import fill
from tests.examples.comparison import agrees
from tests.examples.terminal import faults_of

TODAY = date(2030, 5, 6)
NAMES = ["anna", "box7", "/tmp/x"]


def console(*lines):
    return "\n".join(["```console", *lines, "```", ""])


@pytest.mark.parametrize(
    ("shown", "printed"),
    [
        ("1  SALES  01:34:52  2.3s", "1 SALES   23:00:01  1m12s"),
        ("date 2026-12-31", "date 2030-05-06"),
        ("next 06:00:00", "next 2030-05-07 06:00"),
        ("by ops on etl1 in /home/ops/a, pid 1", "by anna on box7 in /tmp/x/a, pid 977"),
        ("a\n...\nd\n...", "a\nb\nc\nd"),
    ],
)
def test_what_varies_between_runs_may_differ(shown, printed):
    assert agrees(shown, printed, names=NAMES, today=TODAY)


@pytest.mark.parametrize(
    ("shown", "printed"),
    [
        ("✔ success 2s", "✘ failed 2s"),
        ("3 rows", "4 rows"),
        ("daily 06:00", "daily 07:00"),
        ("2026-01-30", "2026-01-31"),
        ("2027-01-07T06:00:00+01:00", "2027-01-07T07:00:00+01:00"),
        ("took long", "took 2s"),
        ("/home/ops/a", "/tmp/x/b"),
        ("a", "a\nb"),
        ("a\nb", "a"),
        ("b\n...\na", "a\nb"),
        ("...\nc\n...", "a\nb"),
    ],
)
def test_all_else_must_agree(shown, printed):
    assert not agrees(shown, printed, names=NAMES, today=TODAY)


def test_a_command_that_names_a_date_must_print_the_dates_shown():
    assert not agrees("2030-05-11", "2030-05-10", "pc next A --from 2030-05-09", today=TODAY)


def test_wrong_output_and_a_wrong_exit_code_are_found(pc):
    page = console("$ echo unchecked", "$ echo one", "two", "$ false  # exit 1", "$ false")
    assert [fault.split(":")[0] for fault in faults_of(page, pc)] == ["line 3", "line 6"]


def test_filling_in_replaces_only_what_is_not_true(pc):
    kept = ["$ mkdir a && cd a && export N=3", "$ seq $N", "1", "...", "$ echo unchecked", "$ pwd"]
    page = pc.write("page.md", console(*kept, "?"))
    assert fill(page, pc)
    assert page.read_text() == console(*kept, "/home/ops/project/a")


def test_a_page_can_wait_for_a_mail_to_its_own_server(pc):
    page = """```yaml
# pc.yaml
mail: {host: 127.0.0.1, port: 8025, security: none}
```
```yaml
# chains/a.yaml
{chain: A, start: api, notify: {to: me@example.com}, steps: {FAIL: {run: exit 3, after: start}}}
```
""" + console(
        "$ python -u -m aiosmtpd -n -l 127.0.0.1:8025 > mail.txt &",
        "$ pc activate && pc start A",
        '$ grep To: mail.txt  # repeat until it shows "To:"',
        "To: me@example.com",
    )
    assert faults_of(page, pc) == []


def test_a_page_cannot_reach_a_server_that_it_did_not_start(pc, web):
    host, port = web.url.removeprefix("json://").split(":")
    page = console(f"$ pc notify json://{host}:$(({port}))  # exit 1")
    assert faults_of(page, pc) == []
    assert web.received == []
    pc("notify", web.url)
    assert len(web.received) == 1
