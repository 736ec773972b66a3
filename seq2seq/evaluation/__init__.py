"""Metrics that compare outputs with references, and significance tests."""
