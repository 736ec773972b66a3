"""Normalised text to token ids, and back."""
