"""Using a trained model: the public `Model`, the translation pipeline (start at translator.py), and scoring."""
