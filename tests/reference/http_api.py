"""The page of the HTTP API, from the table that makes its routes."""

import tempfile
from pathlib import Path

from pcli.api import metrics
from pcli.chains.schema import describe_record
from pcli.core.token import role_for
from pcli.web import http_api
from pcli.web.http_api import ENDPOINTS
from tests.driver import Project
from tests.reference.markdown import code, codes, page, table


def _inputs(endpoint):
    record = endpoint.body or endpoint.query
    return describe_record(record) if record else []


def _answer(endpoint):
    return f"{endpoint.status}, {endpoint.answer}"


def _fields(endpoints):
    keys = {key.name: key for endpoint in endpoints for key in _inputs(endpoint)}
    return table(("name", "meaning"), [(code(key.name), key.description) for key in keys.values()])


def _answers():
    schemas = http_api.description(ENDPOINTS)["components"]["schemas"]
    for name in dict.fromkeys(each.answer for each in ENDPOINTS):
        entry = schemas[name].get("items", schemas[name])
        if keys := entry.get("properties"):
            yield name, codes(keys)


def _metrics():
    with tempfile.TemporaryDirectory() as folder:
        return metrics.measure(Project(Path(folder)).requester).metrics


def api_page():
    reading, acting = ([each for each in ENDPOINTS if bool(each.verb) is acts] for acts in (False, True))

    def row(each):
        return (
            code(each.path),
            each.summary,
            codes(key.name for key in _inputs(each)),
            _answer(each),
        )

    return page(
        "The HTTP API",
        "`pc serve` answers these requests. Each needs the header `Authorization: Bearer TOKEN`, with a\n"
        "token from `pc token add`. In a path, `{id}` is a run's number, and `{name}` is the name of a\n"
        "chain or an event. In a `GET`, `{id}` may also be a chain's name, which stands for its latest run.",
        "## Reading",
        "Every role may send these `GET` requests.",
        table(("path", "gives", "query", "answer"), map(row, reading)),
        _fields(reading),
        "## Acting",
        "The body of a `POST` request is a JSON object. An empty body counts as `{}`.",
        table(
            ("path", "does", "body", "answer", "role"), [(*row(each), role_for(each.verb)) for each in acting]
        ),
        _fields(acting),
        f"Each takes the header `{http_api.KEY_HEADER['name']}`. {http_api.KEY_HEADER['description']}",
        "## Answers",
        "Runs and Chains are lists. An answer, or each entry of a list, has these keys and may have more.",
        table(("answer", "has"), _answers()),
        "## Errors",
        'An error is `{"error": "MESSAGE"}`, with the message that the command line would print.',
        table(("code", "meaning"), http_api.ERRORS.items()),
        "## Metrics",
        "`/metrics` and `pc metrics` give these, each with a line that explains it. Those that begin with\n"
        "`pc_chain_` have the label `chain`.",
        codes(each.name for each in _metrics()),
    )
