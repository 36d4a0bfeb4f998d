"""Steps with a `queue`: the runner's side, from `attempts`, and the worker's, from `worker`."""
