"""A trained model: text in and text out, its scores, and its folder."""
