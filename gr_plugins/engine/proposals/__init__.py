"""Densities to fit to weighted samples, and to draw from."""
