"""A start condition, in a few words."""

from pcli.model.chain import SUCCESS, Start
from pcli.model.values import format_duration


def start_text(start: Start) -> str:
    links = (
        link.source if link.on == SUCCESS else f"{link.source} ({link.on})" for link in start.after_chain
    )
    details = {
        "at": (start.at or "").replace("T", " "),
        "daily": ", ".join(start.daily),
        "cron": "; ".join(start.cron),
        "every": format_duration(start.every or 0),
        "workday": f"{', '.join(map(str, start.workday))} at {start.time}",
        "window": start.window,
        "event": " or ".join(start.event),
        "events": " and ".join(start.events),
        "after_chain": " or ".join(links),
        "file": ", ".join(start.file),
    }
    text = f"{start.kind} {details.get(start.kind, '')}".strip()
    if start.window and start.kind != "window":
        text += f", in {start.window}"
    return text if start.on_day_off == "run" else f"{text}, on a day off: {start.on_day_off}"
