"""Steps on other machines: the protocol, the broker, the runner's side and the worker."""
