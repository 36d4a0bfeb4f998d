"""Steps with a `queue`: the runner's side, the worker's side, and what passes between them."""
