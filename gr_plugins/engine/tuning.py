"""The sampler's tuning numbers. They decide its speed and robustness, and never what it estimates.

The kernels keep their own, since numba caches a kernel by the date of its file alone.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    """What depends on the cost of a template."""

    terms: int
    """Of the sum over extrinsic parameters, at first."""
    template_cost: float
    """In terms. A costly template's is overstated, as its rare large terms do the most harm."""
    templates_for_angles: int


CHEAP = Preset(terms=64, template_cost=200, templates_for_angles=8)
COSTLY = Preset(terms=512, template_cost=6000, templates_for_angles=32)

# The filter's resolution
SEARCH_SNR = 5.0  # for which the first filter is made
LEAST_SNR = 8.0  # for which any later one is
COARSE_SNR = 50.0  # above this, the errors of the first filter move the peak
NODE_SPACINGS = 0.002, 0.04  # in ln f
TOLERANCE = 0.05  # rms, of ln L against bilby's
CHECKED_SAMPLES = 64
MOST_REFINEMENTS = 3

# The search
CELL_WIDTH = 1.7  # rms phase, in radians, across a cell whose edges match its centre to 0.7
TRIES_PER_CELL = 4
FIRST_TRIES, MOST_TRIES = 2048, 3_000_000
NOISE_SNR = 9.0  # a signal that shows this loudly stands clear of all noise peaks
CLIMBERS = 96
FAR_BEHIND = 25.0  # in ln L, for a climber to give up its place
MOST_CLIMBS = 60
PEAK_DEPTH = 20.0  # in ln L, within which a peak matters
STRIDES = (0.1,) * 14 + (0.0,) * 3  # of the prior's widths. The last only return to the ridge
COHERENT_STARTS, COHERENT_TERMS = 4096, 256
MOST_RESTARTS, RESTART_TRIES = 5, 50_000
MOST_SEARCHES = 5
SECOND_SEARCH_TEMPLATES = 16
SMALLEST_VOLUME = 1e-4  # of the angles' prior, that draws from that prior can be relied on to find

# A warm start from GR's posterior
WARM_SAMPLES = 1000  # at least
WARM_REACH = 1.5  # standard deviations, since the deviation need not peak at GR

# Proposals
FIT_POINTS = 3000
KEPT_SHARE = 0.2  # for what later searches found
TAIL_DEPTH = 25.0  # how far below its peak, in ln L, a deviation's likelihood is followed
TAIL_SHARE = 0.45  # of the draws
ORIENTATION_SNR = 25.0  # above this, inclination and polarisation are proposed from the sky
ANGLE_DRAWS, ANGLE_STEPS = 12_000, 25

# Drawing
BATCH = 1024
ROUND = 2048
FIRST_ROUNDS, MOST_ROUNDS = 3, 30
GOOD_EFFICIENCY = 0.2  # effective samples a draw, at which adaptation ends
PATIENCE = 25  # draws a wanted sample, before the proposals are refitted
MOST_DRAWS_PER_SAMPLE = 400
FEWEST_SAMPLES = 500
MOST_TERMS = 2048
MOST_EXTRINSIC_SAMPLES = 2**15
USES_OF_AN_EXTRINSIC_SAMPLE = 16
