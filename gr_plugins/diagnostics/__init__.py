"""Reasons to doubt a run."""
