"""What services and mail servers get. Each request goes to a server on loopback, whatever its URL says."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from pcli.alerts.messages import sending
from pcli.alerts.messages.message import Message, NotSentError, RefusedError, mentions_in
from pcli.alerts.messages.recipients import Address
from pcli.core.settings import Mail, Settings
from tests.mailroom import HOST, certificate

DISCORD = f"discord://{'1' * 18}/{'t' * 64}"
UUID = "00000000-0000-4000-8000-000000000000"
LONG = "a line of output\n" * 300


@pytest.fixture(autouse=True)
def only_loopback(web, monkeypatch):
    resolve, deliver = socket.getaddrinfo, requests.adapters.HTTPAdapter.send

    def resolve_loopback(host, *args, **options):
        assert host == HOST
        return resolve(host, *args, **options)

    def deliver_here(adapter, request, **options):
        request.url = web.url.replace("json", "http") + request.path_url
        return deliver(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", deliver_here)


def send(to, message, mail=None):
    settings = Settings(mail=mail and Mail(HOST, mail.port, "none"))
    sending.send(settings, {}, Address(to, to), message)


def test_a_web_address_gets_its_services_format_or_else_plain_json(web):
    for url in (f"https://discord.com/api/webhooks/{'1' * 18}/{'t' * 64}", "https://example.com/a?to=b"):
        send(url, Message("subject", "text"))
    (_, chat), (path, plain) = web.received
    assert ("content" in chat, path, plain["title"]) == (True, "/a?to=b", "subject")


@pytest.mark.parametrize("url", ["opsgenie://a-key", "jira://a-key"])
def test_an_alert_is_closed_by_its_alias(web, url):
    for kind in ("failure", "info", "success"):
        send(url, Message("subject", "text", kind, incident="" if kind == "info" else "one"))
    (_, opened), (_, report), (closing, _) = web.received
    assert (opened["alias"], opened["priority"], report["priority"]) == ("one", "P3", "P5")
    assert closing.endswith("/v2/alerts/one/close?identifierType=alias")
    with pytest.raises(RefusedError):
        send(f"{url}?action=note", Message("subject", "text"))


@pytest.mark.parametrize(
    ("url", "key", "verb", "closed"),
    [
        ("pagerduty://routing-key@api-key", "dedup_key", "event_action", "resolve"),
        ("splunk://route@apikey", "entity_id", "message_type", "RECOVERY"),
        ("victorops://route@apikey?entity_id=loads&action=critical", "entity_id", "message_type", "RECOVERY"),
        ("pagertree://int_abcdefg", "id", "event_type", "resolve"),
        ("signl4://secret", "X-S4-ExternalID", "X-S4-Status", "resolved"),
        (f"ilert://il1api{'a' * 40}", "alertKey", "eventType", "RESOLVE"),
        (f"squadcast://{'a' * 40}", "event_id", "status", "resolve"),
        (f"incidentio://{'a' * 40}/{'A' * 26}", "deduplication_key", "status", "resolved"),
        (f"firehydrant://{'a' * 40}", "idempotency_key", "status", "CLOSED"),
        (f"goalerts://{HOST}/{UUID}", "dedup", "action", "close"),
        (f"opsimates://a-key@{HOST}", "id", "status", "resolved"),
    ],
)
def test_good_news_closes_its_own_incident_and_opens_none(web, url, key, verb, closed):
    for kind, incident in [("failure", "one"), ("failure", "two"), ("success", ""), ("success", "one")]:
        send(url, Message("subject", "text", kind, incident=incident))
    one, two, good = (body for _, body in web.received)
    assert good[key] == one[key] != two[key]
    assert one.get(verb) != good[verb] == closed


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("betterstack://a-token/pc@example.com", "summary"),
        (f"spike://{'a' * 32}", "message"),
        (f"xmatters://a-key@{HOST}/{UUID}", "summary"),
    ],
)
def test_a_service_that_cannot_close_an_incident_gets_no_good_news(web, url, key):
    for kind in ("failure", "success"):
        send(url, Message(kind, "text", kind, incident="one"))
    assert [body[key] for _, body in web.received] == ["failure"]


def test_a_long_failure_pages_once_and_as_critical(web):
    send("pagerduty://routing-key@api-key", Message("SALES failed", LONG))
    ((_, body),) = web.received
    assert body["payload"]["severity"] == "critical"
    assert body["payload"]["summary"].startswith("SALES failed")


def test_a_long_report_arrives_whole(web):
    send(DISCORD, Message("Report", LONG, "info"))
    assert sum(body["content"].count("output") for _, body in web.received) == 300


@pytest.mark.parametrize("status", [301, 302, 303])
def test_a_redirect_is_no_delivery(web, status):
    web.status = status
    with pytest.raises(NotSentError, match=str(status)):
        send(web.url, Message("subject", "text"))


@pytest.mark.parametrize("url", [DISCORD, "mmost://chat.example.com/a-token"])
def test_only_the_mentions_that_the_user_typed_reach_a_chat(web, url):
    text = "@here see @everyone _@channel_ <@&123> ops@example.com"
    send(url, Message("@all", text, mentions=mentions_in("@here see ${steps.A.x}")))
    posted = str(web.received)
    assert [
        each for each in ("@here", "@everyone", "@channel", "@all", "<@&", "ops@e") if each in posted
    ] == ["@here", "ops@e"]


def test_a_plain_webhook_gets_the_text_as_it_is_also_from_a_thread(web):
    with ThreadPoolExecutor() as pool:
        pool.submit(send, web.url, Message("subject", "@everyone")).result()
    assert [(body["type"], body["message"]) for _, body in web.received] == [("failure", "@everyone")]


def test_a_mail_server_may_take_longer_to_accept_a_message_than_to_greet(mail, monkeypatch):
    connect = sending._connect

    def impatient(*args):
        smtp = connect(*args)
        smtp.ehlo()
        smtp.sock.settimeout(0.01)
        return smtp

    monkeypatch.setattr(sending, "_connect", impatient)
    mail.delay = 0.2
    send("ops@example.com", Message("subject", "text"), mail)
    assert len(mail.received) == 1


def test_each_try_of_one_mail_has_the_same_message_id(mail):
    for identity in ("1", "1", "2"):
        send("ops@example.com", Message("subject", "text", identity=identity), mail)
    first, again, other = (message["Message-ID"] for _, message in mail.received)
    assert first == again != other


def test_a_mail_url_needs_a_trusted_certificate(dead_mail, tmp_path, monkeypatch):
    cert, context = certificate(tmp_path)
    server = dead_mail.start(tls_context=context)
    url = f"mailtos://example.com:{server.port}?smtp={HOST}&from=pc@example.com&to=ops@example.com"
    with pytest.raises(NotSentError):
        send(url, Message("subject", "text"))
    assert not server.received

    monkeypatch.setenv("SSL_CERT_FILE", str(cert))  # so that it is put back
    sending.send(Settings(), {"SSL_CERT_FILE": str(cert)}, Address(url, url), Message("subject", "text"))
    assert len(server.received) == 1
