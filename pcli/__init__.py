"""Process chains for nightly data loads."""

__version__ = "0.3.0"
