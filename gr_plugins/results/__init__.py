"""Stored results, and the bounds and Bayes factors that they give. No waveform is needed."""
