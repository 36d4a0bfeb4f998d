"""Headless Chromium, kept off the network."""

import os
import shutil
import subprocess
import tempfile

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
