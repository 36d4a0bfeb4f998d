"""The summary as one page, with no script and nothing to fetch."""

from pcli.api.summary import Summary
from pcli.views.markup import fill


def page(summary: Summary) -> str:
    return fill("summary.html.j2", summary=summary)
