"""Process chains for nightly data loads."""

__version__ = "0.2.0"
