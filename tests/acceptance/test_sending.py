"""`pc notify` and the `message` step, against real servers."""

import base64
import io
import zipfile

import pytest

from tests.driver import steps_of
from tests.mailroom import HOST, certificate, text_of

OPS = "ops@example.com"


@pytest.mark.parametrize(
    ("security", "option", "password"),
    [("starttls", "tls_context", "s3cret-pw"), ("tls", "ssl_context", "pässwörd-1")],
)
def test_encrypted_mail_needs_a_trusted_certificate_and_the_right_password(
    pc, dead_mail, tmp_path, security, option, password
):
    cert, context = certificate(tmp_path)
    dead_mail.password = password
    server = dead_mail.start(**{option: context}, auth_require_tls=security == "starttls")
    pc.write(
        "pc.yaml",
        f"""
        mail:
          host: {HOST}
          port: {server.port}
          security: {security}
          sender: Night loads <pc@example.com>
          user: pc
          password: ${{env.SMTP_PASSWORD}}
        """,
    )
    trusting = {"SSL_CERT_FILE": str(cert)}

    assert "not trusted" in pc("notify", OPS, code=1, env={"SMTP_PASSWORD": password}).stderr
    refused = pc("notify", OPS, code=1, env=trusting | {"SMTP_PASSWORD": "wrong-one"})
    assert "refused the login" in refused.stderr
    assert not server.received

    pc("notify", OPS, env=trusting | {"SMTP_PASSWORD": password})
    assert server.to(OPS)[0]["From"] == "Night loads <pc@example.com>"


def test_mail_is_not_sent_in_clear_to_a_server_without_starttls(pc, mail):
    pc.write("pc.yaml", f"mail: {{host: {HOST}, port: {mail.port}}}")
    assert "security: none" in pc("notify", OPS, code=1).stderr
    assert not mail.received


def test_a_test_message_tells_each_recipients_outcome_and_shows_no_url(pc, mail, web):
    mail.refused.add("gone@example.com")
    pc.write(".env", f"HOOK={web.url}/hook-token-123")
    pc.write("pc.yaml", f'{mail.setting}\nrecipients: {{oncall: [{OPS}, gone@example.com, "${{env.HOOK}}"]}}')

    results = pc.json(
        "notify", "ONCALL", OPS.upper(), "oncal", "${env.BARE}", code=1, env={"BARE": "host/token-1"}
    )

    problems = {each["to"]: each["problem"] for each in results}
    assert list(problems) == [OPS, "gone@example.com", "json://*** of oncall", "oncal", "${env.BARE}"]
    assert problems[OPS] is problems["json://*** of oncall"] is None
    assert "550 no such mailbox" in problems["gone@example.com"]
    assert "Did you mean oncall?" in problems["oncal"]
    assert len(mail.received) == 1
    assert [path for path, _ in web.received] == ["/hook-token-123"]


def test_a_message_step_masks_its_text_and_sends_files_unchanged(pc, mail, web):
    pc.write("pc.yaml", mail.setting)
    pc.activate(f"""
        chain: REPORT
        start: api
        steps:
          MAKE:
            run: |
              echo "rows=12 $API_TOKEN" >> "$PC_OUTPUT"
              echo "Süd;2100000.50" > sums.csv
              touch empty.csv; echo "Subject: hi" > order.eml
              printf '\\0\\377' > 'chart [1].png'
            after: start
          SEND:
            type: message
            to: [{OPS}, "{web.url}/x"]
            subject: Umsätze
            text: "Rows: ${{steps.MAKE.rows}} ${{env.API_TOKEN}}"
            attach: ["*.csv", "chart [1].png", order.eml]
            after: MAKE
    """)

    pc("run", "REPORT", env={"API_TOKEN": "tok-123456", "COMPANY_KEY": "100000"})

    (message,) = mail.to(OPS)
    assert (message["Subject"], text_of(message)) == ("Umsätze", "Rows: 12 *** ***\n")
    files = {part.get_filename(): part.get_payload(decode=True) for part in message.iter_attachments()}
    sums = "Süd;2100000.50\n".encode()
    assert files == {
        "empty.csv": b"",
        "sums.csv": sums,
        "chart [1].png": b"\0\xff",
        "order.eml": b"Subject: hi\n",
    }
    types = [(part.get_content_type(), part.get_content_charset()) for part in message.iter_attachments()]
    assert types[1:] == [("text/csv", "utf-8"), ("image/png", None), ("application/octet-stream", None)]
    ((_, posted),) = web.received
    assert {each["filename"]: base64.b64decode(each["base64"]) for each in posted["attachments"]} == files
    assert mail.greetings[0].strip("[]").count(".") > 0


def zipped(text):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("dump.csv", text * 50)
    return packed.getvalue()


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.encode("utf-16"), zipped])
def test_an_attachment_that_holds_a_secret_fails_the_step_and_names_the_variable(pc, mail, saved):
    pc.write("pc.yaml", mail.setting)
    pc.write(".env", "DB_PASS=hunter2hunter2")
    (pc.root / "dump.csv").write_bytes(saved("login;hunter2hunter2\n"))
    pc.activate(f"""
        chain: REPORT
        start: api
        steps:
          SEND: {{type: message, to: {OPS}, attach: dump.csv, after: start}}
    """)

    shown = pc("run", "REPORT", "--json", code=1).stdout

    assert "DB_PASS" in shown
    assert "hunter2" not in shown
    assert not mail.received


def test_a_message_step_fails_if_it_cannot_send_and_its_repair_repeats_nothing(pc, mail):
    mail.refused.add("boss@example.com")
    pc.write("pc.yaml", mail.setting)
    pc.activate(f"""
        chain: REPORT
        start: api
        steps:
          SEND: {{type: message, to: [{OPS}, boss@example.com], after: start}}
          FILE: {{type: message, to: {OPS}, attach: report.pdf, after: start}}
    """)
    run = pc.json("run", "REPORT", code=1)
    assert {step["status"] for step in steps_of(run).values()} == {"failed"}
    screen = pc("status", "REPORT", code=1).stdout
    assert "550 no such mailbox" in screen
    assert "no file report.pdf" in screen

    mail.refused.clear()
    pc("repair", "REPORT", "SEND", code=1)

    assert (len(mail.to(OPS)), len(mail.to("boss@example.com"))) == (1, 1)
