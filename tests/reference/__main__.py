"""Writes the pages of docs/reference: `make reference`."""

from tests.reference import FOLDER, PAGES

for name, make in PAGES.items():
    (FOLDER / name).write_text(make())
