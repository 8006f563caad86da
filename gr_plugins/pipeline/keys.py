"""What becomes of each ini key: it acts, is refused, or steers only bilby_pipe's jobs and files."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


def _keys(text: str) -> frozenset[str]:
    return frozenset(text.replace("-", "_").split())


def spelt(settings: frozenset[str] | set[str]) -> str:
    """Attributes of bilby_pipe's arguments, as a list of ini keys."""
    return ", ".join(sorted(setting.replace("_", "-") for setting in settings))


FAST_LIKELIHOODS = (
    "gr_plugins.inference.FastLikelihood",
    "gr_plugins.inference.likelihood.FastLikelihood",
)
BILBY_LIKELIHOODS = tuple(
    f"{kind}GravitationalWaveTransient" for kind in ("", "ROQ", "RelativeBinning", "MB")
)

ACTING = _keys("""
    label outdir request-cpus cosmology detectors trigger-time duration post-trigger-duration
    sampling-frequency minimum-frequency maximum-frequency gaussian-noise zero-noise n-simulation
    generation-seed data-dict timeslide-dict psd-dict calibration-model
    injection injection-dict injection-file
    default-prior prior-file prior-dict deltaT enforce-signal-duration
    reference-frame time-reference likelihood-type jitter-time
    distance-marginalization phase-marginalization time-marginalization
    sampler sampler-kwargs sampling-seed
    frequency-domain-source-model conversion-function generation-function waveform-generator
    waveform-generator-constructor-dict waveform-approximant waveform-arguments-dict mode-array
    reference-frequency catch-waveform-errors
    pn-spin-order pn-tidal-order pn-phase-order pn-amplitude-order
""")
FOR_INJECTIONS = _keys("""
    injection-numbers injection-waveform-approximant injection-frequency-domain-source-model
    injection-waveform-arguments injection-waveform-generator
    injection-waveform-generator-constructor-dict numerical-relativity-file
""")
FOR_DATA_SERVERS = _keys("data-find-url frame-type-dict allow-tape")
_FOR_RECORDINGS = _keys("""
    channel-dict data-format fetch-open-data-kwargs tukey-roll-off resampling-method
    segment-auto-gating-configuration psd-auto-gating-configuration psd-length psd-method
    psd-fractional-overlap psd-maximum-duration psd-start-time ignore-gwpy-data-quality-check
""")
_FOR_SPLINES = _keys("""
    spline-calibration-envelope-dict spline-calibration-nodes calibration-marginalization
    spline-calibration-amplitude-uncertainty-dict spline-calibration-phase-uncertainty-dict
""")
_CALIBRATION_DETAILS = _keys("calibration-correction-type calibration-prior-boundary")
RESPONSE_CURVES = _keys("calibration-lookup-table number-of-response-curves")
_FOR_ROQ = _keys("roq-folder roq-linear-matrix roq-quadratic-matrix roq-weights roq-scale-factor")
_FOR_BINNING = _keys("fiducial-parameters update-fiducial-parameters epsilon")
_EXTRA_ARGUMENTS = _keys("extra-likelihood-kwargs")
_DISTANCE_TABLE = _keys("distance-marginalization-lookup-table")
FOR_LIKELIHOODS = _FOR_ROQ | _FOR_BINNING | _EXTRA_ARGUMENTS | _DISTANCE_TABLE | RESPONSE_CURVES

JOBS = _keys("""
    verbose accounting accounting-user local local-generation generation-pool local-plot
    overwrite-outdir periodic-restart-time request-disk request-memory request-memory-generation
    htcondor-strict-cpu-request conda-env scheduler scheduler-args scheduler-module scheduler-env
    scheduler-analysis-time submit condor-job-priority transfer-files additional-transfer-paths
    environment-variables getenv disable-hdf5-locking log-directory osg desired-sites
    scitoken-issuer container data-find-urltype email notification queue n-parallel existing-dir
    webdir summarypages-arguments final-result final-result-nsamples roq-weight-format
    postprocessing-arguments single-postprocessing-arguments reweight-nested-samples
""")
"""These steer only bilby_pipe's jobs and files."""
PRODUCTS = _keys("""
    plot-trace plot-data plot-injection plot-spectrogram plot-calibration plot-corner plot-marginal
    plot-skymap plot-waveform plot-format create-summary result-format coherence-test
    postprocessing-executable single-postprocessing-executable analysis-executable
""")
"""These ask for more, or other, files beside the same result."""

_ONE_EVENT = "run analyses one stretch of data. Use trigger-time, or gr-plugins campaign"
_BILBY_PIPE_ONLY = "run does not do this. Remove it, or use bilby_pipe"
REFUSED = dict.fromkeys(_keys("gps-tuple gps-file timeslide-file"), _ONE_EVENT) | dict.fromkeys(
    _keys("""
        reweighting-configuration main-input-class generation-executable-parser
        generation-input-class analysis-executable-parser analysis-input-class
    """),
    _BILBY_PIPE_ONLY,
)

RETIRED = _keys("""
    ini idx data-dump-file online-pe create-plots singularity-image use-singularity x509
    executable gracedb-url
    nlive nact dlogz walks maxmcmc n-check-point check-point-deltat dynesty-sample dynesty-bound
    nodes ntasks-per-node time mem-per-cpu extra-lines
""")
"""Keys of earlier versions and of parallel_bilby, for their jobs, files and sampler."""
REPLACED = {
    "gracedb": "trigger_time",
    "channel_names": "channel_dict",
    "channel_type": "channel_dict",
    "psd_files": "psd_dict",
    "psd_duration": "psd_length",
    "n_injection": "n_simulation",
    "convert_to_flat_in_component_mass": "UniformInComponentsChirpMass and MassRatio priors",
}
"""Keys by which earlier versions changed the analysis, and what does that now."""


@dataclass(frozen=True)
class Dependants:
    """Settings that act only if some choice is made, here as in bilby_pipe."""

    settings: frozenset[str]
    act: bool
    otherwise: str
    switch: str | None = None
    """The setting that makes the choice. An ini with these and without it has lost a line."""


def dependants(args: Namespace, bilbys_likelihood: bool) -> list[Dependants]:
    kind = args.likelihood_type.lower() if bilbys_likelihood else ""
    calibrated = args.calibration_model is not None
    simulated = args.gaussian_noise or args.zero_noise
    takes_more = "." in kind or kind.startswith("mb")
    likelihood = "with this likelihood-type", "likelihood_type"
    return [
        Dependants(_FOR_RECORDINGS | FOR_DATA_SERVERS, not simulated, "in simulated noise"),
        Dependants(_FOR_SPLINES, calibrated, "without calibration-model", "calibration_model"),
        Dependants(_CALIBRATION_DETAILS, calibrated, "without calibration-model"),
        Dependants(
            RESPONSE_CURVES,
            calibrated and args.calibration_marginalization,
            "without calibration-marginalization",
        ),
        Dependants(_FOR_ROQ, "roq" in kind, *likelihood),
        Dependants(_FOR_BINNING, "relative" in kind, *likelihood),
        Dependants(_EXTRA_ARGUMENTS, takes_more, *likelihood),
        Dependants(_DISTANCE_TABLE, bilbys_likelihood, likelihood[0]),
    ]


def objections(
    args: Namespace, changed: frozenset[str], bilbys_likelihood: bool
) -> Iterator[tuple[str, str]]:
    """Each of the `changed` settings that `run` cannot honour, and why."""
    for setting in sorted(changed & REFUSED.keys()):
        yield setting, REFUSED[setting]
    if "ignore_gwpy_data_quality_check" in changed:
        yield "ignore_gwpy_data_quality_check", _BILBY_PIPE_ONLY
    if args.analysis_executable and Path(args.analysis_executable).name != "bilby_pipe_analysis":
        yield "analysis_executable", _BILBY_PIPE_ONLY
    if args.n_simulation > 1:
        yield "n_simulation", "run analyses one simulation. Set it to 1, or use gr-plugins campaign"
    for one, other in (("prior_file", "prior_dict"), ("injection_file", "injection_dict")):
        if {one, other} <= changed:
            yield one, f"so is {spelt({other})}. Keep one"
    if args.gaussian_noise or args.zero_noise:
        for setting in sorted(changed & {"data_dict", "timeslide_dict"}):
            yield setting, "the noise is simulated. Keep one"
    if not bilbys_likelihood:
        for setting in sorted(changed & RESPONSE_CURVES):
            yield setting, "the fast path samples the spline's priors, not a table. Remove it"
    elif "roq" in args.likelihood_type.lower():
        yield "likelihood_type", "a reduced basis built for GR cannot hold a deviation. Use --fast"
