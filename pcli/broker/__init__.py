"""What passes between a runner and a worker, and Redis, which carries it."""
