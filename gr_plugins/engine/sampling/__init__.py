"""Searching the prior for peaks, and then adapting and drawing."""
