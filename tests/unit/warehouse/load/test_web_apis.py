"""Loads from a web API on loopback: pages, faults, credentials and deltas."""

import sys
from base64 import b64encode
from contextlib import closing

import msgspec
import pytest
from msgspec.structs import replace

from pcli.core.connections import ConnectionKeys
from pcli.errors import StepError
from pcli.warehouse.db.registry import connect
from pcli.warehouse.ledger.definitions import identify
from pcli.warehouse.load import infopackage, web_api
from pcli.warehouse.specs import Fetching, Identity, Load
from tests.mailroom import silent_server
from tests.warehouses import Warehouse
from tests.web_api import Answer, ApiServer

ROWS = [{"id": n} for n in range(1, 6)]
IDS = ["1", "2", "3", "4", "5"]
DELTA = {
    "path": "/orders?since=${delta.from}",
    "fields": {"id": "integer", "amount": "decimal"},
    "delta_by": "changed",
    "key": ["id"],
    "rows": None,
}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Warehouse(f"sqlite:///{tmp_path}/warehouse.db")


@pytest.fixture
def api():
    with closing(ApiServer()) as server:
        yield server


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(web_api.time, "sleep", taken.append)
    return taken


def load(store, api, login=None, caller=None, **keys):
    usual = {"source": "shop", "path": "/orders", "rows": "data", "fields": {"id": "integer"}}
    spec = msgspec.convert(({} if "call" in keys else usual) | {"target": "psa"} | keys, Load)
    connection = api and msgspec.convert({"url": f"{api.url}/v2"} | (login or {}), ConnectionKeys)
    caller = caller or store.caller()
    identity = replace(identify(spec, "c/s", {}), decision=caller.identity.decision or "keep")
    with connect(store.url) as db:
        return infopackage.load_query(
            db, replace(caller, identity=identity, fetching=Fetching(connection)), spec, "", ["psa"]
        )


def ids(store):
    return store.column("select id from psa order by id")


def paged(asked):
    """Each way to page at once."""
    query = asked.query
    at = int(query.get("skip") or query.get("after", "").removeprefix("a&b=") or 0)
    at = (int(query["page"]) - 1) * 2 if "page" in query else at
    more = at + 2 < len(ROWS)
    link = f"orders?skip={at + 2}&x=1"
    body = {"data": ROWS[at : at + 2], "@odata.next": link if more else None}
    body |= {"meta": {"cursor": f"a&b={at + 2}"} if more else {}}
    return Answer(body, headers={"Link": f'<{link}>; rel="next"'} if more else {})


@pytest.mark.parametrize(
    "pages",
    [
        {"link": "@odata.next"},
        {"link": "header"},
        {"cursor": "meta.cursor", "param": "after"},
        {"cursor": "data.-1.id", "param": "skip"},
        {"offset": "skip"},
        {"number": "page"},
    ],
)
def test_each_way_to_page_brings_each_row_once(store, api, pages):
    api.answer = paged
    load(store, api, path="/orders?x=1", pages=pages)
    assert ids(store) == IDS
    assert {(each.path, each.query["x"]) for each in api.asked} == {("/v2/orders", "1")}


def test_pages_are_never_guessed_and_begin_where_the_path_says(store, api):
    api.answer = paged
    load(store, api, snapshot=True, pages={})
    assert ids(store) == IDS[:2]
    load(store, api, snapshot=True, path="/orders?page=2", pages={"number": "page"})
    assert ids(store) == IDS[2:]


PAGE = {"data": ROWS[:2], "next": "c1"}
CURSOR = {"cursor": "next", "param": "after"}


@pytest.mark.parametrize(
    ("answers", "pages", "cause"),
    [
        (
            [PAGE, {"data": ROWS[2:], "next": "c1"}],
            CURSOR,
            "page 2 of /orders at shop repeats an earlier cursor",
        ),
        ([PAGE], {"number": "page"}, "repeats an earlier page"),
        ([PAGE], {"link": "links.next"}, "nothing under links.next. It has data, next."),
        ([{"data": ROWS, "weiter": "/2"}], {"link": "suivant"}, "nothing under suivant"),
        ([{"data": ROWS, "weiter": "/2"}], {"link": "header"}, "no Link header"),
        ([Answer({"data": ROWS}, headers={"Link": "</2>; rel=next"})], {"link": "next"}, "has a Link header"),
        ([{"data": ROWS}], {"cursor": "data.last.id", "param": "after"}, "nothing under data.last.id"),
        ([PAGE | {"next": None}], {"link": "nxt"}, "nothing under nxt"),
        ([PAGE], {"link": "data"}, "no text or number under data"),
        ([PAGE, {"error": "busy"}], CURSOR, "no list under data"),
        ([PAGE, {"data": None, "error": "busy"}], CURSOR, "has null under data. It says: .*busy"),
        ([PAGE, b"<html>"], CURSOR, "is not JSON"),
        ([PAGE, {"data": [7]}], CURSOR, "row 3 of shop is not an object"),
        ([PAGE, Answer({"why": "gone"}, 404)], CURSOR, "404 Not Found. It says: .*gone"),
        ([PAGE, Answer(status=503)], CURSOR, "503 Service Unavailable"),
        ([PAGE, Answer(status=429, headers={"Retry-After": "7200"})], CURSOR, "a pause of 2h"),
        ([PAGE, Answer(status=302, headers={"Location": "/v2/orders"})], CURSOR, "again and again"),
    ],
)
def test_all_pages_land_or_none(store, api, answers, pages, cause):
    api.gives(*answers)
    with pytest.raises(StepError, match=cause):
        load(store, api, pages=pages)
    assert store.count("psa") == 0
    assert [each.status for each in store.requests()] == ["failed"]


@pytest.mark.parametrize(
    ("rest", "keys"),
    [
        ({}, {}),
        ({"links": {}}, {}),
        ({"links": {"self": "/orders", "next": None}, "has_more": False}, {}),
        ({"sync_token": "abc"}, {"optional": True}),
    ],
)
def test_an_only_page_may_lack_its_link(store, api, rest, keys):
    api.gives({"data": ROWS} | rest)
    load(store, api, pages={"link": "links.next"} | keys)
    assert ids(store) == IDS


def test_a_first_page_with_no_rows_needs_no_pointer(store, api):
    api.gives({"data": [], "status": "ok"})
    assert load(store, api, pages=CURSOR, optional=True)["rows"] == 0


@pytest.mark.parametrize("keys", [{"snapshot": True}, {"delta_by": "id", "key": ["id"]}])
def test_an_api_that_was_seen_to_leave_its_pointer_out_may_do_so_on_a_first_page(warehouse, api, keys):
    only = {"data": ROWS, "kind": "orders"}
    api.gives(only, PAGE | {"kind": "orders"}, {"data": ROWS[2:4]}, only)
    with pytest.raises(StepError, match="nothing under next"):
        load(warehouse, api, pages=CURSOR, **keys)
    for _ in range(3):
        load(warehouse, api, pages=CURSOR, **keys)
    assert ids(warehouse) == IDS
    for edit in ({"pages": CURSOR | {"cursor": "nxt"}}, {"pages": CURSOR, "path": "/returns"}):
        with pytest.raises(StepError, match="nothing under"):
            load(warehouse, api, **keys | edit)
    api.gives({"data": ROWS[:2], "renamed": "c1"})
    with pytest.raises(StepError, match="nothing under next"):
        load(warehouse, api, pages=CURSOR, **keys)


def test_an_api_that_ends_with_a_null_may_not_drop_its_pointer(store, api):
    api.gives(PAGE, {"data": ROWS[2:], "next": None}, {"data": ROWS[:2], "renamed": "c1"})
    load(store, api, pages=CURSOR, snapshot=True)
    with pytest.raises(StepError, match="nothing under next"):
        load(store, api, pages=CURSOR, snapshot=True)
    assert ids(store) == IDS


def test_an_optional_pointer_is_no_new_definition():
    plain, optional = (
        identify(msgspec.convert({"target": "psa", "pages": CURSOR | keys}, Load), "c/s", {}).definition
        for keys in ({}, {"optional": True})
    )
    assert plain == optional


@pytest.mark.parametrize("count", [1, 5])
def test_pages_that_count_from_zero_stop_the_load_until_the_path_says_so(store, api, count):
    api.answer = lambda asked: {"data": ROWS[:count][int(asked.query.get("page", 0)) :][:1]}
    with pytest.raises(StepError, match=r"Write \?page=0 or"):
        load(store, api, pages={"number": "page"})
    load(store, api, path="/orders?page=0", pages={"number": "page"})
    assert ids(store) == IDS[:count]


def test_an_api_may_insist_on_a_page_number(store, api):
    api.answer = lambda asked: paged(asked) if "page" in asked.query else Answer(status=400)
    load(store, api, pages={"number": "page"})
    assert ids(store) == IDS


def test_an_optional_load_takes_a_null_for_no_rows(store, api):
    api.gives(PAGE, {"data": None})
    load(store, api, pages=CURSOR, optional=True)
    assert ids(store) == IDS[:2]


def test_passing_faults_are_waited_out(store, api, pauses):
    page = {"data": ROWS}
    slow_down = Answer(status=429, headers={"Retry-After": "7"})
    api.gives(slow_down, Answer(status=502), Answer(page, stops="cut"), Answer(page, stops="silent"), page)
    load(store, api, {"timeout": 2})
    assert ids(store) == IDS
    assert pauses == [7, 1, 2, 4]


@pytest.mark.parametrize(
    ("header", "seconds"), [("Thu, 01 Jan 1970 00:02:00 GMT", 20), ("1.5", 1.5), ("soon", 0), ("nan", 0)]
)
def test_retry_after_holds_seconds_or_a_date(header, seconds):
    assert web_api.retry_after(header, now=100) == seconds


def test_a_silent_server_fails_even_an_optional_load_and_the_message_has_no_url(store, api):
    with silent_server() as port, pytest.raises(StepError) as failure:
        login = {"url": f"http://127.0.0.1:{port}", "timeout": 0.05}
        load(store, api, login, path="/orders?sig=abcdef", optional=True)
    assert str(failure.value) == "shop cannot be reached for /orders: it was silent for 50ms."


def test_values_are_escaped_for_the_url(store, api):
    api.gives({"data": ROWS})
    path, odd = "/shops/${params.S}/orders?name=${params.S}&day=${run.date}", "a/b&c=+ ü#%41${delta.from}"
    load(store, api, caller=store.caller(params={"S": odd}), path=path)
    assert api.asked[0].query == {"name": odd, "day": "2027-01-04"}
    assert api.asked[0].path.count("/") == 4
    with pytest.raises(StepError, match="another path"):
        load(store, api, caller=store.caller(params={"S": ".."}), path=path)


@pytest.mark.parametrize("keys", [{}, {"delta_by": "id"}])
def test_values_stay_exact_and_a_bad_row_is_rejected(warehouse, api, keys):
    api.gives(
        b'{"data": [{"id": 9007199254740993, "amount": 1.250, "to": {"city": "Bonn"}},'
        b'{"id": 2, "amount": 1234567890.12345, "to": null}, {"id": 3, "amount": "much"}]}'
    )
    fields = {"id": "integer", "amount": "decimal", "to_city": "text"}
    assert load(warehouse, api, fields=fields, max_errors=1, **keys)["rejected"] == 1
    exact = "amount in (1.25, 1234567890.12345)"
    found = warehouse.rows(f"select id, to_city from psa where {exact} order by id")
    assert found == [("2", None), ("9007199254740993", "Bonn")]


def test_a_snapshot_replaces_the_last_but_an_empty_one_does_not(store, api):
    api.gives({"data": ROWS}, {"data": ROWS[:1]}, {"data": []})
    load(store, api, snapshot=True)
    load(store, api, snapshot=True)
    with pytest.raises(StepError, match="is empty"):
        load(store, api, snapshot=True)
    assert ids(store) == ["1"]


@pytest.mark.parametrize("way", ["link", "redirect"])
@pytest.mark.parametrize(
    ("login", "sent"),
    [
        ({"headers": {"X-Api-Key": "sesame-1"}}, ("x-api-key", "sesame-1")),
        (
            {"user": "me", "password": "pä:ss"},
            ("authorization", f"Basic {b64encode('me:pä:ss'.encode()).decode()}"),
        ),
        ({}, ("authorization", None)),
    ],
)
def test_credentials_go_only_to_the_origin_and_none_come_from_netrc(
    store, api, monkeypatch, tmp_path, way, login, sent
):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login private password private")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with closing(ApiServer(lambda asked: {"data": ROWS[2:], "next": None})) as other:
        moved = Answer(status=307, headers={"Location": "/v3/orders", "Set-Cookie": "id=sesame-2; Path=/"})
        onward = Answer(status=302, headers={"Location": other.url})
        api.gives(moved, PAGE | {"next": other.url} if way == "link" else onward)
        load(store, api, login | {"url": f"{api.url}/v2?api_key=sesame-3"}, pages={"link": "next"})
    assert [each.headers.get(sent[0]) for each in api.asked] == [sent[1]] * 2
    assert [each.query for each in api.asked] == [{"api_key": "sesame-3"}] * 2
    (foreign,) = other.asked
    assert "sesame" not in str(foreign) and "authorization" not in foreign.headers


@pytest.mark.parametrize("secret_in", ["header", "form"])
def test_a_token_is_fetched_renewed_and_never_shown(store, api, secret_in):
    tokens = []

    def answer(asked):
        if asked.path == "/token":
            is_basic = asked.headers.get("authorization") == f"Basic {b64encode(b'me:sesame-1').decode()}"
            if not (is_basic if secret_in == "header" else asked.query.get("client_secret") == "sesame-1"):
                return Answer(status=401)
            assert (asked.query["grant_type"], asked.query["scope"]) == ("client_credentials", "a b")
            tokens.append(f"fetched-{len(tokens)}")
            return {"access_token": tokens[-1], "expires_in": 3600}
        token = asked.headers["authorization"].removeprefix("Bearer ")
        if asked.path == "/v2/echo":
            return Answer({"bad": token}, 403)
        return Answer(status=401) if token == "fetched-0" and "skip" in asked.query else paged(asked)

    api.answer = answer
    client = {"token_url": f"{api.url}/token", "client_id": "me", "client_secret": "sesame-1", "scope": "a b"}
    load(store, api, {"oauth2": client}, pages={"link": "header"})
    assert (ids(store), len(tokens)) == (IDS, 2)
    with pytest.raises(StepError, match=r'403 Forbidden. It says: {"bad": "\*\*\*"}'):
        load(store, api, {"oauth2": client}, path="/echo")
    with pytest.raises(StepError, match="the request for a token with 401"):
        load(store, api, {"oauth2": client | {"client_secret": "wrong"}})


@pytest.mark.parametrize(
    ("mark", "lookback", "since"),
    [
        ("2020-03-01T10:00:00Z", None, "2020-03-01T09:00:00Z"),
        ("2020-03-01T10:00:00.123+01:00", "0s", "2020-03-01T10:00:00.000+01:00"),
        ("2020-03-01 10:00:00", "2d", "2020-02-28 10:00:00"),
        ("2020-03-01", None, "2020-02-29"),
        (1583056800, "60", "1583056740"),
        (7, None, "0"),
        ("ORD-0007", None, "ORD-0007"),
    ],
)
def test_a_delta_begins_at_its_mark_less_lookback_written_as_the_api_does(store, api, mark, lookback, since):
    api.gives([{"id": 1, "amount": 1, "changed": mark}], [])
    for _ in range(3):
        load(store, api, **DELTA, lookback=lookback)
    assert [each.query["since"] for each in api.asked] == ["", since, since]
    assert ids(store) == ["1"]


def order(id, amount, time):
    return {"id": id, "amount": amount, "changed": f"2020-03-{time}:00Z"}


def test_a_delta_lands_each_new_or_changed_row_that_it_is_given_however_old(warehouse, api):
    old, changing, last = order(1, 1.5, "01T10:00"), order(2, 2, "20T10:00"), order(3, None, "20T10:30")
    late, changed = order(4, 4, "01T10:00"), order(2, 20, "21T10:00")
    api.gives([old, changing, last], [last, changed, late], [old, last, changed, late])
    assert [load(warehouse, api, **DELTA)["rows"] for _ in range(3)] == [3, 2, 0]
    assert ids(warehouse) == IDS[:4]
    assert warehouse.column("select id from psa where amount = 20") == ["2"]
    assert warehouse.column("select fate from _pc_delta_fates where fate = 'vanished'") == []


def test_a_delta_follows_renamed_missing_and_new_keys(store, api, capsys):
    amount = {"type": "decimal", "from": ["amount", "total.net"], "optional": True}
    later = {"id": 2, "total": {"net": 2}, "changed": "2020-03-02T10:00:00Z", "colour": "red"}
    api.gives([], [order(1, 1, "01T10:00") | {"size": 1}], [later], [{"id": 3, "changed": later["changed"]}])
    for _ in range(4):
        load(store, api, **DELTA | {"fields": {"id": "integer", "amount": amount}})
    assert store.column("select amount from psa order by id") == ["1", "2", None]
    warnings = [line for line in capsys.readouterr().out.splitlines() if line.startswith("warning")]
    assert warnings == ["warning: shop has a new column colour, which `fields` leaves out."]


def test_a_delta_that_follows_deletes_asks_for_all_rows(store, api):
    rows = [order(n, n, f"0{n}T10:00") for n in (1, 2, 3)]
    api.gives(rows, rows[1:])
    for _ in range(2):
        load(store, api, **DELTA, deletes="follow")
    assert [each.query["since"] for each in api.asked] == ["", ""]
    assert ids(store) == ["2", "3"]


def test_a_delta_that_could_count_a_row_twice_needs_a_key(store, api):
    api.gives([order(1, 1, "01T10:00")])
    with pytest.raises(StepError, match="Set `key`"):
        load(store, api, **DELTA | {"key": []})
    assert load(store, api, **DELTA | {"key": [], "append_only": True})["rows"] == 1


def test_a_mark_holds_only_for_the_params_of_its_path(store, api):
    api.gives([order(1, 1, "01T10:00")])
    keys = DELTA | {"path": "/${params.LAND}?since=${delta.from}"}
    load(store, api, caller=store.caller(params={"LAND": "de"}), **keys)
    with pytest.raises(StepError, match="LAND=de"):
        load(store, api, caller=store.caller(params={"LAND": "fr"}), **keys)


def test_a_rebuild_drops_what_the_path_now_leaves_out_and_keeps_what_the_api_has_lost(store, api):
    rows = [order(n, n, f"0{n}T10:00") for n in (1, 2, 3)]
    api.answer = lambda asked: rows[-1:] if "open" in asked.query else rows
    load(store, api, **DELTA)
    del rows[0]
    rebuilding = store.caller(identity=Identity(decision="rebuild"))
    load(store, api, caller=rebuilding, **DELTA | {"path": "/orders?open=1&since=${delta.from}"})
    assert ids(store) == ["1", "3"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("yield {'id': 1}; raise KeyError('id')", "raised KeyError"),
        ("yield {'id': 1}; exit(0)", "raised SystemExit"),
        ("yield (1, 2)", "row 1 of crm:rows is not an object"),
        ("return {'id': 1}", "must yield dicts"),
        ("yield {'id': float('nan')}", "rejected"),
    ],
)
def test_a_function_that_fails_lands_nothing(store, monkeypatch, body, cause):
    monkeypatch.setattr(sys, "path", [*sys.path])
    store.write("crm.py", f"from sys import exit\ndef rows(): {body}")
    try:
        with pytest.raises(StepError, match=cause):
            load(store, None, call="crm:rows", fields={"id": "integer"})
    finally:
        del sys.modules["crm"]
    assert store.count("psa") == 0
