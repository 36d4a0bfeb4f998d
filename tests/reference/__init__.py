"""Makes the pages of docs/reference from the code."""

from pathlib import Path

from tests.reference import help_texts, http_api, keys, problems
from tests.reference.help_texts import commands as commands

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
PAGES = {
    "commands.md": help_texts.commands_page,
    "keys.md": keys.keys_page,
    "types.md": keys.types_page,
    "check-codes.md": problems.codes_page,
    "findings.md": problems.findings_page,
    "http-api.md": http_api.api_page,
}
