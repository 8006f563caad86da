"""Priors from text in bilby's syntax, without running the text.

bilby's parser passes arguments to `eval`, and imports and calls whatever a line names. Here the
lines become syntax trees, and priors are built from those only once every line has been accepted.
"""

from .for_bilby import lines_for_bilby
from .parser import build_priors, without_comment

__all__ = ["build_priors", "lines_for_bilby", "without_comment"]
