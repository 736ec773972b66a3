"""Finding a model's best outputs, knowing nothing of how it computes them."""
