"""A training run. `run` sets one up, `trainer` is the loop, and each other module is a part that the loop calls."""
