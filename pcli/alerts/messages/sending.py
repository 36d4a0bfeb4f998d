"""Sending one message to one address, now: by SMTP, or through Apprise."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import signal
import smtplib
import ssl
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid
from typing import Any
from urllib.parse import parse_qs, quote

import apprise
import msgspec
import requests
from apprise.attachment.memory import AttachMemory
from apprise.plugins.jira import JIRA_API_LOOKUP
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

from pcli.alerts.messages.message import SILENCE, Attachment, Message, NotSentError, RefusedError
from pcli.alerts.messages.queueing import TRANSPORT_VARIABLES
from pcli.alerts.messages.recipients import Address
from pcli.alerts.messages.trackers import TRACKERS
from pcli.core.placeholders import Scope, fill_all
from pcli.core.secrets import Masker
from pcli.core.settings import Mail, Settings, project_secrets
from pcli.errors import PcError

_ACCEPTANCE = 600.0  # seconds that a mail server may take to accept a message, by RFC 5321
_LONGEST_SEND = 900.0  # seconds; against a server that answers drop by drop
_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_LONGEST_LINE = 998  # bytes, by RFC 5322
_PROBLEM_LENGTH = 300  # characters
_PASS_TEXT_ON = ("json", "xml", "form", "mailto")  # nobody is mentioned there, and a program may read it
_ALERT_APIS = {"opsgenie": OPSGENIE_API_LOOKUP, "jira": JIRA_API_LOOKUP}  # each by its region
_LOWEST_PRIORITY = 5
_WEB_ADDRESS = re.compile(r"http(?P<server>s?://[^/?#]*)/?(?P<rest>[^#]*)", re.I)


def send(
    settings: Settings,
    env: Mapping[str, str],
    address: Address,
    message: Message,
    attachments: Sequence[Attachment] = (),
) -> None:
    """Raises NotSentError, whose text holds no secret."""
    for name in TRANSPORT_VARIABLES:  # the libraries read them from here
        os.environ.pop(name, None)
    os.environ.update({name: env[name] for name in TRANSPORT_VARIABLES if name in env})
    try:
        if address.problem:
            raise NotSentError(address.problem)
        with _time_limit():
            if address.is_url:
                send_to_service(address.target, message, attachments)
            else:
                _by_mail(_mail_server(settings, env), address.target, message, attachments)
    except Exception as error:  # a hundred services' code runs here, and none may cost a message
        problem = Message(str(error) if isinstance(error, PcError) else repr(error), "")
        masker = Masker(project_secrets(settings, env) | address.secrets)
        kind = RefusedError if isinstance(error, RefusedError) else NotSentError
        raise kind(problem.fit_to_send(masker).subject[:_PROBLEM_LENGTH]) from None


@contextmanager
def _time_limit() -> Iterator[None]:
    """Only the main thread gets signals, so a caller in another one sets its own limit."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def give_up(*_: object) -> None:
        raise NotSentError("the server takes too long.")

    earlier = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, _LONGEST_SEND)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def _mail_server(settings: Settings, env: Mapping[str, str]) -> Mail:
    if settings.mail is None:
        raise NotSentError("pc.yaml names no mail server.", hint="Add `mail: {host: …}`.")
    return msgspec.convert(fill_all(msgspec.to_builtins(settings.mail), Scope(env)), Mail)


def _by_mail(mail: Mail, to: str, message: Message, attachments: Sequence[Attachment]) -> None:
    port = mail.port or _PORTS[mail.security]
    server = f"the mail server {mail.host}:{port}"
    try:
        with closing(_connect(mail, port)) as smtp:
            smtp.local_hostname = _own_name(smtp)
            if mail.security == "starttls":
                smtp.ehlo()
                if not smtp.has_extn("starttls"):
                    hint = "If it is meant to be unencrypted, set `security: none`."
                    raise NotSentError(f"{server} offers no STARTTLS.", hint=hint)
                smtp.starttls(context=ssl.create_default_context())
            if mail.user:
                _log_in(smtp, mail.user, mail.password or "")
            smtp.ehlo_or_helo_if_needed()
            assert smtp.sock
            smtp.sock.settimeout(_ACCEPTANCE)  # giving up on a slow virus scan would send a second copy
            smtp.send_message(_as_email(mail, to, message, attachments), to_addrs=[to])
            with suppress(OSError):  # it has taken the message
                smtp.quit()
    except smtplib.SMTPRecipientsRefused as error:
        raise _refusal(f"{server} refused the address", *error.recipients[to]) from None
    except smtplib.SMTPDataError as error:
        raise _refusal(f"{server} refused the message", error.smtp_code, error.smtp_error) from None
    except smtplib.SMTPResponseException as error:
        step = "refused the login" if isinstance(error, smtplib.SMTPAuthenticationError) else "answered"
        raise NotSentError(f"{server} {step}: {_answer(error.smtp_code, error.smtp_error)}") from None
    except ssl.SSLCertVerificationError as error:
        cause = error.verify_message.rstrip(".")
        hint = "SSL_CERT_FILE names a private authority."
        raise NotSentError(f"the certificate of {server} is not trusted: {cause}.", hint=hint) from None
    except OSError as error:
        raise NotSentError(f"{server} cannot be used: {str(error.strerror or error).rstrip('.')}.") from None


def _connect(mail: Mail, port: int) -> smtplib.SMTP:
    name = os.uname().nodename  # smtplib would ask DNS for it, which can hang
    if mail.security == "tls":
        return smtplib.SMTP_SSL(mail.host, port, name, timeout=SILENCE, context=ssl.create_default_context())
    return smtplib.SMTP(mail.host, port, name, timeout=SILENCE)


def _own_name(smtp: smtplib.SMTP) -> str:
    """For EHLO, where strict servers take only a full domain name or an address."""
    if "." in smtp.local_hostname or smtp.sock is None:
        return smtp.local_hostname
    address = smtp.sock.getsockname()[0]
    return f"[IPv6:{address}]" if ":" in address else f"[{address}]"


def _log_in(smtp: smtplib.SMTP, user: str, password: str) -> None:
    if (user + password).isascii():
        smtp.login(user, password)
        return
    import base64

    # smtplib's own login takes only ASCII.
    smtp.ehlo_or_helo_if_needed()
    code, answer = smtp.docmd("AUTH PLAIN", base64.b64encode(f"\0{user}\0{password}".encode()).decode())
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, answer)


def _refusal(what: str, code: int, answer: bytes | str) -> NotSentError:
    return (RefusedError if code >= 500 else NotSentError)(f"{what}: {_answer(code, answer)}")


def _answer(code: int, answer: bytes | str) -> str:
    return f"{code} {answer.decode(errors='replace') if isinstance(answer, bytes) else answer}"


def _as_email(mail: Mail, to: str, message: Message, attachments: Sequence[Attachment]) -> EmailMessage:
    host = os.uname().nodename
    email = EmailMessage(SMTP.clone(cte_type="7bit"))
    email["From"] = mail.sender or f"pc@{host}"
    email["To"] = to
    email["Subject"] = _literal(message.subject)
    email["Date"] = formatdate(localtime=True)
    digest = hashlib.sha256(ascii((to, message, [each.name for each in attachments])).encode())
    for each in attachments:
        digest.update(each.content)
    email["Message-ID"] = (
        f"<{digest.hexdigest()[:32]}@{host}>" if message.identity else make_msgid(domain=host)
    )
    email["Auto-Submitted"] = "auto-generated"
    is_plain = message.text.isascii() and max(map(len, message.text.split("\n"))) <= _LONGEST_LINE
    email.set_content(message.text, cte="7bit" if is_plain else "quoted-printable")
    for each in attachments:
        maintype, _, subtype = each.media_type.partition("/")
        params = {"charset": "utf-8"} if maintype == "text" else {}
        email.add_attachment(
            each.content, maintype=maintype, subtype=subtype, filename=_literal(each.name), params=params
        )
    return email


def _literal(header: str) -> str:
    """The email package would decode an encoded word, and write out a line break that hides in one."""
    return " ".join(header.split()).replace("=?", "= ?")


class _File(AttachMemory):
    def exists(self, retrieve_if_missing: bool = True) -> bool:
        """Apprise takes an empty file for a missing one."""
        return True


def send_to_service(url: str, message: Message, attachments: Sequence[Attachment]) -> None:
    service = _service(url, message)
    with apprise.LogCapture(level=logging.WARNING, fmt="%(message)s") as log:  # type: ignore[no-untyped-call]
        if not _aim_at_incident(service, message):
            return
        if message.kind == "success" and service.secure_protocol in _ALERT_APIS:
            _close_alert(service, message)
            return
        if attachments and not service.attachment_support:
            raise RefusedError(f"{service.service_name} takes no attachments.")
        if service.protocol not in _PASS_TEXT_ON:
            message = message.without_stray_mentions()
        files = [_File(each.content, each.name, each.media_type) for each in attachments]  # type: ignore[no-untyped-call]
        is_sent = apprise.Apprise(service).notify(
            message.text,
            message.subject,
            notify_type=apprise.NotifyType(message.kind),
            body_format=apprise.NotifyFormat.TEXT,
            attach=files or None,
        )
        if not is_sent:
            problem = log.getvalue().strip() or "the service did not take the message."
            hint = "The service redirects: write the URL that it leads to." if "error=30" in problem else ""
            raise NotSentError(f"{problem} {hint}".rstrip())


def _service(url: str, message: Message) -> Any:
    """Apprise's plug-in for the URL, with our defaults for the options that the URL does not give."""
    # Following a redirect would repeat the request without its body, and call that a success.
    service: Any = apprise.Apprise.instantiate(url, asset=apprise.AppriseAsset(http_redirects=False))
    if service is None and (webhook := _WEB_ADDRESS.match(url)):
        service = _service(f"json{webhook['server']}", message)
        service.fullpath = f"/{webhook['rest']}"  # Apprise would take the query for options of its own
        return service
    if service is None:
        hint = "For a plain webhook write https://HOST/PATH."
        raise NotSentError("Apprise does not know this URL, or finds it incomplete.", hint=hint)
    given = parse_qs(url.partition("?")[2].lower())
    if "rto" not in given:  # Apprise's own 4 s would send a slow service each message many times
        service.socket_read_timeout = SILENCE
    if "overflow" not in given:  # an alert must ring once, and a report must arrive whole
        is_report = message.kind == "info"
        service.overflow_mode = apprise.OverflowMode.SPLIT if is_report else apprise.OverflowMode.TRUNCATE
    if service.secure_protocol in _ALERT_APIS:
        # Any other action needs an alert that this process has opened. Without one, Apprise does nothing.
        if service.action not in ("map", "new"):
            raise RefusedError(f"pc opens and closes {service.service_name}'s alerts. Take `action` out.")
        service.action = "new"
        if "priority" not in given and message.kind == "info":
            service.priority = _LOWEST_PRIORITY
    return service


def _aim_at_incident(service: Any, message: Message) -> bool:
    """False if there is nothing to send: good news that closes no incident would open one."""
    schemes = service.secure_protocol
    tracker = TRACKERS.get(schemes[0] if isinstance(schemes, tuple) else schemes)
    if tracker is None:
        return True
    if message.kind == "success" and not (tracker.key and message.incident):
        return False
    if tracker.key:
        key = message.incident or f"pc-{hashlib.sha256(ascii(message).encode()).hexdigest()[:32]}"
        own = getattr(service, tracker.key)  # from the URL, where it would join all problems into one
        setattr(service, tracker.key, f"{own}/{key}" if own else key)
    if message.kind == "success":
        service.action = tracker.closing
    return True


def _close_alert(service: Any, message: Message) -> None:
    """By its alias. Apprise could close only an alert that this very process has opened."""
    alerts = _ALERT_APIS[service.secure_protocol][service.region_name]
    answer = requests.post(
        f"{alerts}/{quote(service.alias, safe='')}/close",
        params={"identifierType": "alias"},
        json={"source": "pc", "note": message.subject},
        headers={"Authorization": f"GenieKey {service.apikey}"},
        timeout=SILENCE,
        verify=service.verify_certificate,
        allow_redirects=False,
    )
    if answer.status_code not in (200, 202):
        raise NotSentError(f"{service.service_name} did not close the alert: error={answer.status_code}.")
