"""Modules, and the layers that models are made of."""
