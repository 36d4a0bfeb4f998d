"""`pc check` and `pc simulate`: what can be told of chains without running them."""
