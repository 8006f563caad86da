"""The sampler's tuning numbers. They decide its speed and robustness, and never what it estimates.

The kernels keep their own, since numba caches a kernel by the date of its file alone.
"""

from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Preset:
    """What depends on the cost of a template."""

    terms: int
    """Of the sum over extrinsic parameters, at first."""
    template_cost: float
    """In terms. A costly template's is overstated, as its rare large terms do the most harm."""
    templates_for_angles: int
    batch: int
    pilot: int
    emulates: bool
    """Whether an emulator screens the templates before they are made."""
    checked_at: int
    """The effective samples at which the likelihood is first checked, if fewer than are wanted."""
    good_efficiency: float
    """Effective samples a draw, at which the pilot rounds end."""
    ample_efficiency: float
    """The same, for one round alone."""
    most_searches: int
    rounds_fitted: int
    refit_until: float
    """The efficiency below which the rounds that count also improve the proposals."""
    first_share: float
    """The least size of a round that counts, over the samples wanted."""
    growth: float
    """The greatest size of such a round, over all before it."""
    draws_a_sample: int
    """Beyond so many, fewer samples than were wanted will do."""
    patience: float
    """The draws still needed, over those of a fresh start, at which the count starts again."""


CHEAP = Preset(
    terms=64,
    template_cost=200,
    templates_for_angles=8,
    batch=1024,
    pilot=2048,
    emulates=False,
    checked_at=10**9,
    good_efficiency=0.2,
    ample_efficiency=0.35,
    most_searches=5,
    rounds_fitted=4,
    refit_until=0,
    first_share=1,
    growth=1,
    draws_a_sample=400,
    patience=5,
)
COSTLY = Preset(
    terms=128,
    template_cost=1500,
    templates_for_angles=12,
    batch=256,
    pilot=1024,
    emulates=True,
    checked_at=100,
    good_efficiency=0.03,
    ample_efficiency=0.25,
    most_searches=1,
    rounds_fitted=100,
    refit_until=0.45,
    first_share=0.5,
    growth=0.5,
    draws_a_sample=12,
    patience=1.2,
)

# The filter's resolution
SEARCH_SNR = 5.0  # for which the first filter is made
LEAST_SNR = 8.0  # for which any later one is
COARSE_SNR = 50.0  # above this, the errors of the first filter move the peak
FILTER_ERROR = 0.01  # in ln L
NODE_SPACINGS, FINEST_FOR_PHASE = (0.002, 0.04), 0.005  # in ln f
SPREADS = {4: 12, 5: 60, 6: inf}  # the highest SNR for each
MERGER_TIME = 0.03  # seconds that a template may last beyond a chirp's length
DURATION_RATIO, END_RATIO = 3, 1.2  # between the chirps that have their own grid of frequencies
NEGLIGIBLE_POWER = 1e-3  # at one node, over the error allowed
FILTER_BATCH = 512
VECTOR, LANES = 32, (64, 32)  # templates side by side, with one component and with several
TOLERANCE = 0.05  # rms, of ln L against bilby's
CHECKED_SAMPLES, CHECKED_AT_ONCE = 64, 16  # the rest are spared while none is off by much
MOST_REFINEMENTS, REFINEMENT_GAIN = 3, 0.6
MOST_NOT_MADE = 0.005  # the share of templates that only the exact likelihood can make
MOST_CORRECTION = 1.2  # rms, of ln L, that weights from the exact likelihood can make up

# The search
CELL_WIDTH = 1.7  # rms phase, in radians, across a cell whose edges match its centre to 0.7
TRIES_PER_CELL = 4
FIRST_TRIES, TRIES_AT_ONCE, MOST_TRIES = 2048, 200_000, 3_000_000
ROUGH_SHARE, ROUGH_ALIASING = 0.95, 0.005  # of the filter that ranks the later tries
ROUGH_SPACING, ROUGH_SPREAD = 1.3, 3  # the first is over that of the search's own filter
ARRIVING_POWER = 0.1  # the share of a template's that must lie within the data's length
QUANTILE_CELLS, EVEN_SHARE = 24, 0.2  # of the density of tries along each prior
NOISE_SNR = 9.0  # a signal that shows this loudly stands clear of all noise peaks
CELL_PROBES = 384
METRIC_STEP = 1e-7
PRECESSING_METRIC_STEP = 1e-4  # well above the rounding noise of LAL's precession angles
CLIMBERS, LOUDEST = 96, 16
CLIMB_TRIES, COHERENT_TRIES = 6, 12
CLIMB_PATIENCE, COHERENT_PATIENCE = 2, 3
STEPS_A_METRIC = 3  # in a climb on the marginal likelihood
CLIMB_RANGE = 0.003, 0.3  # of a step along a ridge, over the prior's widths
CLIMB_TEMPERATURE = 0.7  # which keeps the climbers spread
FAR_BEHIND = 25.0  # in ln L, for a climber to give up its place
MOST_CLIMBS = 60
PEAK_DEPTH = 20.0  # in ln L, within which a peak matters
STRIDES = (0.1,) * 14 + (0.0,) * 3  # of the prior's widths. The last only return to the ridge
COHERENT_STARTS, COHERENT_TERMS, COHERENT_ANGLES = 4096, 128, 8192
MOST_RESTARTS, RESTART_TRIES = 2, 50_000
OUTSIDE_TRIES, OUTSIDE_STEPS = 256, (0.1, 0.05, 0.02)
OUTSIDE_GAIN, OUTSIDE_LEAST = 12.0, 45.0  # in ln L, for a signal outside the priors to be believed

# Further searches, and the shares of what was known and of what they find
STILL_TRAVELLING = 4  # effective samples in a round
ALLOWANCE = 4, 2, 0.01
"""By which ln L may differ from the search's: a constant, for each detector, and a share of it."""
SECOND_SEARCH_TEMPLATES, AGAIN_POWER = 16, 0.3
AGAIN_OLD_TEMPLATES, AGAIN_OLD_ANGLES = (0.1, 0.75), 0.3  # for an excluded signal, and precession
AGAIN_NEW_TEMPLATES, AGAIN_NEW_ANGLES = 0.5, 0.6
SMALLEST_VOLUMES = 1e-4, 1e-6
"""Of the angles' prior, that a signal within the priors fills: in two detectors, and in more."""

# A survey
SURVEYS, SURVEY_SAMPLES, SURVEY_DRAWS = 4, 40, 200  # its most rounds, what is enough, what it gives

# A warm start from GR's posterior
WARM_SAMPLES = 1000  # at least
WARM_REACH = 1.5  # standard deviations, since the deviation need not peak at GR
WARM_GAUSSIANS, WARM_SHARE, WARM_FLOOR = 16, 0.6, 0.02

# The first proposals. Shares start with the prior's.
PEAK_POWER = 0.2  # of the likelihood, by which peaks are weighted
PEAK_SPREAD = 0.15  # of the peaks' own
RIDGE_RANGE, ANGLE_RANGE = 0.1, 0.7  # over the prior's widths, and in a unit normal
FIRST_SHARES = 0.1, 0.9

# Fitted proposals. A floor is a part's least share, and the prior's comes first.
MANY_DIMENSIONS = 8
FIT_POINTS = 3000, 12_000  # in few dimensions, and in many
FIT_SAMPLES, SAMPLES_A_GAUSSIAN = 40, 8  # effective, for each dimension
FEWEST_TO_FIT, MOST_GAUSSIANS, EM_STEPS = 50, 32, 15
FLOORS = 0.03, 0.02, 0.5  # then the Fisher approximation, and the mixture
DEVIATION_FLOORS = 0.03, 0.02, 0.1, 0.35, 0.05, 0.06
"""Then with the deviation's histograms: of the posterior, of its tails too, and of the prior."""
DEVIATION_CELLS = 48
HEAVY_POINTS, HEAVY_FLOOR = 24, 0.12
MIRROR_FLOOR, MOST_FLOORS = 0.12, 0.8
KEPT_SHARE = 0.2  # for what later searches found


def tails(dimension: int) -> list[tuple[float, float]]:
    """The share and the width of each copy of a fitted Gaussian."""
    if dimension < MANY_DIMENSIONS:
        return [(0.88, 1.05), (0.12, min(2, 1 + 6 / dimension))]
    return [(0.6, 1.0), (0.3, 1.4), (0.1, 2.2)]


# The tails of a deviation's likelihood
TAIL_DEPTH, TAIL_MARGIN = 25.0, 5.0  # how far below the peak they are followed, in ln L
TAIL_SHARE = 0.45  # of the draws
TAIL_FALL = 4.0  # the depth at which a quarter as many are drawn
TAIL_BY_DECADE = 0.3  # the share that is spread evenly in the logarithm
TAIL_GROUP, TAIL_GROUPS = 25, 30

# The emulator
LOUD_SHARES = 0.1, 0.35, 0.65, 0.9  # of SNR², below the frequencies of its features
HIDDEN_LAYERS = 64, 64
TRAINING_BATCH, STEPS_A_POINT, MOST_TRAINING_STEPS = 256, 0.4, 2500
LEARNING_RATE, WEIGHT_DECAY, HUBER = 0.01, 0.05, 0.3
HEAVY_QUANTILE, TRAINING_POWER, LEAST_TRAINING_WEIGHT = 0.9, 0.25, 0.01
TOP_QUANTILE, HEADROOM, SOFT_DEPTH = 0.98, 4.0, 8.0  # the last two in ln L
THINNEST = 0.01  # the variance, in units of the features' own, below which none is stretched
CANDIDATE_PROBES, CANDIDATES_A_SAMPLE, CANDIDATES_A_DRAW = 1024, 1.5, (3, 12)
ACCEPTANCE_POWER = 0.8  # of the guessed weight
LEAST_ACCEPTANCE = 0.15  # over the mean

# Angles
ANGLE_DRAWS, ANGLE_SAMPLES, ANGLE_STEPS = 12_000, 700, 25
ANGLE_POWER = 0.7  # of the likelihood, at which tempering ends
ANGLE_FLOORS = 0.05, 0.5
ORIENTATION_SNR = 25.0  # above this, inclination and polarisation are proposed from the sky
ORIENTATION_TEMPERATURE = 2.0  # other templates see slightly other amplitudes
LOUD_ANGLE_FLOORS, FIRST_LOUD_ANGLE_SHARES = (0.02, 0.1, 0.2, 0.05, 0.1), (0.1, 0.6, 0.3)
SKY_GAUSSIANS, FACE_ON_SAMPLES = 24, 400

# Drawing
FIRST_ROUNDS, MOST_ROUNDS = 3, 30
ROUNDS_OF_ONE_SIZE = 6
LENIENCE = 0.8  # by which each further pilot round lowers the efficiency that is good enough
OVERDRAW = 1.03
PATIENCE_GROWTH = 1.5  # at each fresh start
FEWEST_SAMPLES, MOST_DRAWS = 300, 800_000
PILOT_TERMS, FEWEST_TERMS, MOST_TERMS = 24, 32, 2048
TERMS_FOR_CANDIDATES, CANDIDATES = 120, (8, 32)  # for two detectors, and for more
NARROW_TIME_PRIOR = 2e-3  # seconds, within which times are drawn uniformly
MOST_EXTRINSIC_SAMPLES = 2**15
USES_OF_AN_EXTRINSIC_SAMPLE = 16
