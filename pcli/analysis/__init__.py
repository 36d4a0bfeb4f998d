"""What can be told of chains without running them."""
