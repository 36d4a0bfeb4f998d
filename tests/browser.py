"""Headless Chromium, kept off the network."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

from tests.driver import PATIENCE

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars"
)


def browse(url, *options):
    """Gives what Chromium prints."""
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # it does not start as root otherwise
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        argv = [CHROMIUM, *_FLAGS.split(), *as_root, f"--user-data-dir={profile}", *options, url]
        return subprocess.run(argv, capture_output=True, text=True, check=True, timeout=PATIENCE).stdout


@contextmanager
def driven_chromium():
    """The system's Chromium, under Playwright."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS.split())


def signed_in(browser, url, token, **looks):
    """A page at `url`, in a profile of its own. `looks` are Playwright's, such as `viewport`."""
    page = browser.new_context(**looks).new_page()
    page.set_default_timeout(PATIENCE * 1000)
    page.goto(url)
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out").wait_for()
    return page
