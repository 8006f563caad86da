"""Finding out whether an apparent deviation from GR has an ordinary cause."""

from .procedure import FollowUp

__all__ = ["FollowUp"]
