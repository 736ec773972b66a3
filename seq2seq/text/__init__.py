"""What is done to a line before and after the model: normalising, sentences and protected spans."""
