"""The fast path: a marginal likelihood, and its importance sampler. Start at `solve.py`."""
