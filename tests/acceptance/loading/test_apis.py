"""Loads from a web API or a function, as their user meets them."""

import sqlite3
from contextlib import closing

import pytest

from tests.mailroom import certificate
from tests.web_api import Answer, ApiServer

ORDERS = """
    chain: ORDERS
    start: api
    steps:
      ASK: {run: 'echo "shop=a&b" >> $PC_OUTPUT', after: start}
      LOAD:
        type: infopackage
        source: shop
        path: /orders?since=${delta.from}&shop=${steps.ASK.shop}
        rows: data
        pages: {link: next}
        fields: {id: integer, amount: decimal}
        delta_by: changed
        key: [id]
        max_errors: 1
        target: psa
        after: ASK
    """


@pytest.fixture
def api(pc):
    with closing(ApiServer()) as server:
        keys = f'url: "{server.url}/v2", headers: {{X-Shop: "${{env.SHOP}}"}}'
        pc.write("pc.yaml", f"connections: {{shop: {{{keys}}}}}")
        pc.write(".env", "SHOP=open-sesame\nCRM=north")
        yield server


def sql(pc, statement):
    with closing(sqlite3.connect(pc.root / "warehouse.db", isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def page(*rows):
    data = [{"id": id, "amount": amount, "changed": f"2020-03-0{day}T10:00:00Z"} for id, amount, day in rows]
    return {"data": data, "next": None}


def test_a_delta_from_an_api_is_mended_taken_back_and_read_again(pc, api):
    api.gives(page((1, 10, 1), (2, "much", 2)), page((1, 11, 3)), page())
    pc.activate(ORDERS)
    pc.wait(pc.start("ORDERS"))
    sql(pc, "update psa_errors set data = replace(data, 'much', '20')")
    pc("requests", "retry", 1)
    pc.wait(pc.start("ORDERS"))
    assert sql(pc, "select id, amount from psa order by id") == [(1, 11), (2, 20)]
    pc("requests", "delete", 2)
    pc.wait(pc.start("ORDERS"))
    pc("requests", "reread", 1, "--from", "2020-01-01")
    api.gives(Answer({"refused": "open-sesame"}, 401))
    failed = pc("run", "ORDERS", code=1)
    assert "401" in failed.stdout and "sesame" not in failed.stdout + str(
        sql(pc, "select * from _pc_requests")
    )
    assert sql(pc, "select id, amount from psa order by id") == [(1, 10), (2, 20)]
    at_mark = "2020-03-02T09:00:00Z"
    assert [each.query["since"] for each in api.asked] == ["", at_mark, at_mark, "2020-01-01T00:00:00Z"]
    assert {(each.query["shop"], each.headers["x-shop"]) for each in api.asked} == {("a&b", "open-sesame")}


def test_each_item_of_a_function_or_a_path_has_its_own_delta_also_in_a_rebuild(pc, api):
    api.answer = lambda asked: [{"id": 1, "land": asked.path}]
    pc.write(
        "crm.py",
        """
        import datetime, os

        def contacts(since):
            print(os.environ["CRM"], os.environ["LAND"], since, file=open("calls", "a"))
            yield {"id": 1, "land": os.environ["LAND"], "at": datetime.datetime(2020, 3, 1, 10)}
        """,
    )
    keys = "type: infopackage, for_each: {LAND: [de, fr]}, fields: {id: integer, land: text}, key: [land, id]"
    pc.activate(f"""
        chain: CRM
        start: api
        steps:
          CALL: {{{keys}, call: "crm:contacts", delta_by: at, target: psa, after: start}}
          GET: {{{keys}, source: shop, path: "/${{params.LAND}}", pages: {{}}, delta_by: id, target: psa,
                after: CALL}}
        """)
    pc.wait(pc.start("CRM"))
    pc.wait(pc.start("CRM"))
    assert not pc.json("table", "rebuild", "psa", "--reread")["differs"]
    assert sql(pc, "select land from psa order by land") == [("/v2/de",), ("/v2/fr",), ("de",), ("fr",)]
    calls = [
        f"north {land} {since}" for land in ("de", "fr") for since in ("2020-03-01T09:00:00", None, None)
    ]
    assert sorted(pc.lines("calls")) == calls
    assert pc.json("fields", "crm:contacts", "--call", env={"LAND": "de"})["fields"]["at"] == "timestamp"


def test_fields_and_the_connection_can_be_tried_before_any_chain(pc, api):
    api.gives(page((1, 1.5, 1)))
    proposal = pc("fields", "/orders", "--source", "shop").stdout
    assert "amount: decimal" in proposal and "rows: data" in proposal
    pc("connections", "shop")
    api.gives(Answer(status=401))
    assert "401" in pc("connections", "shop", code=1).stdout


@pytest.mark.parametrize("answer", [Answer({"error": "no such path"}, 404), Answer(b"<html>Sign in</html>")])
def test_a_connection_whose_own_url_gives_no_json_is_not_said_to_work(pc, api, answer):
    api.gives(answer)
    shown = pc("connections", "shop").stdout
    assert "? unknown" in shown and str(answer.status) in shown and "works" not in shown
    assert pc.json("connections", "shop")[0]["works"] is None


def test_an_authority_of_ones_own_in_dotenv_serves_all_that_asks_over_https(pc):
    cert, tls = certificate(pc.root)
    with closing(ApiServer(lambda asked: page((1, 10, 1)), tls)) as api:
        pc.write("pc.yaml", f"connections: {{shop: '{api.url}'}}")
        pc.env.pop("REQUESTS_CA_BUNDLE", None)
        pc.activate(ORDERS.replace("&shop=${steps.ASK.shop}", ""))
        assert "certificate is not trusted" in pc("run", "ORDERS", code=1).stdout
        pc.write(".env", "REQUESTS_CA_BUNDLE=missing.pem")
        assert "missing.pem" in pc.json("connections", "shop", code=1)[0]["detail"]
        assert not api.asked

        pc.write(".env", f"REQUESTS_CA_BUNDLE={cert.name}")
        pc("run", "ORDERS")
        assert sql(pc, "select id, amount from psa") == [(1, 10)]
        assert pc.json("connections", "shop")[0]["works"]
        assert "amount" in pc.json("fields", "/orders", "--source", "shop")["fields"]
        assert not pc.json("table", "rebuild", "psa", "--reread")["differs"]


def test_the_check_finds_wrong_keys_without_connecting(pc, api):
    mistakes = {
        "source: shop, path: /a": "needs `pages`",
        "source: shop, path: /a, pages: {cursor: next}": "`pages` must be",
        "source: shop, path: /a, pages: {lnk: next}": "Did you mean link?",
        "source: shop, path: '/a?s=${delta.from}', pages: {}": "needs `delta_by`",
        "source: shop, path: '/a?s=${delta.to}', pages: {}": "${delta.to} has no value",
        "source: shop, path: 'https://example.com/a', pages: {}": "no host",
        "source: shop, path: /a, pages: {}, sheet: one": "`sheet` goes only with",
        "source: shop, query: select 1": "shop is no database",
        "source: warehouse, path: /a, pages: {}": "warehouse is no web API",
        "call: crm.contacts": "module:function",
        "call: 'crm:contacts', pages: {link: header}": "`pages` goes only with",
    }
    usual = "type: infopackage, fields: {id: integer}, snapshot: true, after: start"
    steps = [f"  S{at}: {{{usual}, target: t{at}, {keys}}}" for at, keys in enumerate(mistakes)]
    pc.write("chains/a.yaml", "\n".join(["chain: A", "start: api", "steps:", *steps]))
    found = {each["line"]: each["message"] for each in pc.json("check", code=1)}
    for line, words in enumerate(mistakes.values(), 4):
        assert words in found[line]
    assert api.asked == []
