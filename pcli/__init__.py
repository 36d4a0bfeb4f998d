"""Process chains for nightly data loads."""

__version__ = "0.1.0"
