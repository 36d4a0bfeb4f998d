import sys

import pytest

from pcli.core.settings import Settings
from pcli.core.timing.calendar import calendar_for
from tests.reading import STEP, chain_of, chain_with, problems_of

MAILING = chain_with(STEP, head="start: api\nnotify: ops")
QUERYING = chain_with("A: {type: sql, sql: select 1, connection: dw, after: start}")
EXTRACTING = chain_with(
    "A: {type: infopackage, source: dw, query: select 1, target: t, snapshot: true, after: start}"
)


def mail_from(sender):
    return f"mail: {{host: localhost, sender: '{sender}'}}\nrecipients: {{ops: ops@example.com}}"


@pytest.mark.parametrize(
    ("chain", "settings", "code"),
    [
        (MAILING, "recipients: {ops: 'htp://example.com/s3cret'}", "unknown-recipient"),
        (MAILING, "recipients: {ops: '${env.PLAIN_URL}'}", "unknown-recipient"),
        (MAILING, "recipients: {ops: 'discord://s3cret'}", "unknown-recipient"),
        (MAILING, "recipients: {ops: 'https://hooks.slack.com/services/T1/B2/C3'}", None),
        (MAILING, "recipients: {ops: '${env.SET_ONLY_AT_NIGHT}'}", None),
        (MAILING, mail_from("Night loads"), "bad-value"),
        (MAILING, mail_from("Loads, night <pc@example.com>"), "bad-value"),
        (MAILING, mail_from('"Loads, night" <pc@example.com>'), None),
        (QUERYING, "connections: {dw: 'orakel://etl:s3cret@db/dw'}", "bad-value"),
        (QUERYING, "connections: {dw: 'x${env.PLAIN_URL}'}", "bad-value"),
        (QUERYING, "connections: {dw: dw.db}", "bad-value"),
        (QUERYING, "connections: {dw: 'postgresql://etl:${env.SET_ONLY_AT_NIGHT}@db/dw'}", None),
    ],
)
def test_a_setting_that_would_fail_at_first_use_is_found_in_it_and_in_the_chain(
    tmp_path, chain, settings, code
):
    problems = problems_of(
        tmp_path, chain, {"pc.yaml": settings, ".env": "PLAIN_URL=htps://example.com/s3cret"}
    )
    assert [(each.file, each.code) for each in problems] == (
        [("chains/c.yaml", code), ("pc.yaml", code)] if code else []
    )
    assert "s3cret" not in str(problems)


@pytest.mark.parametrize(
    ("scheme", "chain", "hidden", "codes"),
    [
        ("mysql+pymysql", EXTRACTING, "", []),
        ("mysql+pymysql", EXTRACTING, "sqlalchemy", ["missing-extra"]),
        ("oracle+oracledb", EXTRACTING, "oracledb", ["missing-extra"]),
        ("mysql+pymysql", QUERYING, "", ["bad-value"]),
    ],
)
def test_another_database_needs_its_libraries_and_is_only_a_source(
    tmp_path, monkeypatch, scheme, chain, hidden, codes
):
    monkeypatch.setitem(sys.modules, hidden, None)
    problems = problems_of(
        tmp_path, chain, {"pc.yaml": f"connections: {{dw: '{scheme}://etl@127.0.0.1/dw'}}"}
    )
    assert [each.code for each in problems] == codes


@pytest.mark.parametrize(
    ("calendar", "has_gap"),
    [("GB", True), ("CA", True), ("AU", True), ("CH", True), ("GB-ENG", False), ("US", False), ("FR", False)],
)
def test_a_country_that_leaves_many_holidays_to_its_regions_is_a_warning(tmp_path, calendar, has_gap):
    problems = problems_of(tmp_path, chain_with(STEP, head=f"start: api\ncalendar: {calendar}"))
    assert [(each.code, each.severity) for each in problems] == [("calendar-gap", "warning")] * has_gap


def test_holiday_data_that_ends_soon_is_a_gap():
    calendar = calendar_for("JP", Settings())
    assert (len(calendar.gaps(2030)), len(calendar.gaps(2100))) == (0, 1)


@pytest.mark.parametrize(
    ("pattern", "codes"), [("*.XLS", ["bad-value"]), ("*.ods.gz", ["bad-value"]), ("*.csv.gz", [])]
)
def test_a_pattern_for_files_that_cannot_be_loaded_is_an_error(tmp_path, pattern, codes):
    step = f"A: {{type: infopackage, file: 'in/{pattern}', target: t, fields: {{a: text}}, after: start}}"
    assert [each.code for each in problems_of(tmp_path, chain_with(step))] == codes


def test_a_step_cannot_ask_for_recoveries(tmp_path):
    step = "A: {run: 'true', after: start, notify: {when: recovery, to: 'json://localhost'}}"
    assert [each.code for each in problems_of(tmp_path, chain_with(step))] == ["bad-value"]


@pytest.mark.parametrize(
    ("own", "rules"),
    [
        ("{when: success, to: own}", ["success own", "error ops", "recovery ops"]),
        ("{when: recovery, to: own}", ["recovery own", "error ops"]),
        ("{to: own}", ["error own"]),
        ("[]", []),
    ],
)
def test_only_a_failure_rule_or_an_empty_list_drops_the_default_alerts(tmp_path, own, rules):
    defaults = "chain_defaults: {notify: [{when: always, to: ops}, {when: recovery, to: ops}]}"
    chain = chain_of(tmp_path, chain_with(STEP, head=f"start: api\nnotify: {own}"), {"pc.yaml": defaults})
    assert [" ".join([rule.when, *rule.to]) for rule in chain.notify] == rules
