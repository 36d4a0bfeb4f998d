"""A load's request for `pc monitor`."""

from pcli.cli import requests
from pcli.model.run import Run


def show_request(state: object, run: Run, step: str, as_json: bool) -> None:
    requests.show_request(str(run.id), step, as_json)
