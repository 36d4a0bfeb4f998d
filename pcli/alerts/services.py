"""Sending to a URL through Apprise: chats, pagers and webhooks."""

import logging
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qs

import apprise
from apprise.attachment.memory import AttachMemory

from pcli.alerts.message import SILENCE, Attachment, Message, RefusedError, UndeliveredError

_PASS_TEXT_ON = ("json", "xml", "form", "mailto")  # nobody is mentioned there, and a program may read it
_ALERT_TRACKERS = ("opsgenie", "jira")
_LOWEST_PRIORITY = 5


class _File(AttachMemory):
    def exists(self, retrieve_if_missing: bool = True) -> bool:
        """Apprise takes an empty file for a missing one."""
        return True


def send_to_service(url: str, message: Message, attachments: Sequence[Attachment]) -> None:
    with apprise.LogCapture(level=logging.WARNING, fmt="%(message)s") as log:  # type: ignore[no-untyped-call]
        service = _service(url, message)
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
            raise UndeliveredError(f"{problem} {hint}".rstrip())


def _service(url: str, message: Message) -> Any:
    """Apprise's plug-in for the URL, with our defaults for the options that the URL does not give."""
    # Following a redirect would repeat the request without its body, and call that a success.
    service: Any = apprise.Apprise.instantiate(url, asset=apprise.AppriseAsset(http_redirects=False))
    if service is None:
        hint = "For a plain webhook write json://HOST/PATH, or jsons:// for HTTPS."
        raise UndeliveredError("Apprise does not know this URL, or finds it incomplete.", hint=hint)
    given = parse_qs(url.partition("?")[2].lower())
    if "rto" not in given:  # Apprise's own 4 s would send a slow service each message many times
        service.socket_read_timeout = SILENCE
    if "overflow" not in given:  # an alert must ring once, and a report must arrive whole
        is_report = message.kind == "info"
        service.overflow_mode = apprise.OverflowMode.SPLIT if is_report else apprise.OverflowMode.TRUNCATE
    if service.secure_protocol in _ALERT_TRACKERS:
        # Any other action needs an alert that this process has opened. Without one, Apprise does nothing.
        if service.action not in ("map", "new"):
            raise RefusedError(f"pc can only open alerts in {service.service_name}. Take `action` out.")
        service.action = "new"
        if "priority" not in given and message.kind in ("success", "info"):
            service.priority = _LOWEST_PRIORITY
    return service
