"""Beam search and sampling. They reach a model only through the `Decoding` protocol."""
