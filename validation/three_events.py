"""One bound on λg from GW150914, GW151226 and GW151012, from strain to combination.

    python validation/three_events.py SHARED OUTDIR

SHARED holds the reference cases and GWOSC's 32-second files of GW151012.
"""

import sys
from pathlib import Path

import gr_plugins
from gr_plugins.combine import combine
from gr_plugins.detectors import Segment, observed_network
from gr_plugins.priors import read_priors

shared, outdir = map(Path, sys.argv[1:])
events = [
    gr_plugins.run(shared / "cases" / name / "analysis.ini", outdir=outdir, seed=1, progress=False)
    for name in ("GW150914", "GW151226")
]
segment = Segment(1128678900.44, duration=4, sampling_frequency=2048, maximum_frequency=896)
files = {f"{site}1": next(shared.glob(f"data/strain/{site}-*1128678884*")) for site in "HL"}
priors = read_priors(shared / "cases/GW150914/analysis.prior")
priors["chirp_mass"].minimum, priors["luminosity_distance"].maximum = 12, 4000
events.append(
    gr_plugins.analyse(
        observed_network(["H1", "L1"], segment, files),
        "binary_black_hole.massive_graviton",
        priors,
        trigger_time=segment.trigger_time,
        waveform_arguments={"waveform_approximant": "IMRPhenomXAS", "reference_frequency": 20},
        label="GW151012",
        outdir=outdir,
        seed=1,
        progress=False,
    )
)
for event in events:
    print(
        f"{event.label}: ln B against noise {event.gr.against_noise}, graviton against GR "
        f"{event.ln_bayes_factor_vs_gr()},",
        str(event.bound()).splitlines()[0],
        *event.notes,
    )
result = combine(events)
for name, interval in (
    ("common", result.common.interval),
    ("dirichlet", result.dirichlet.interval),
):
    print(f"{name}: lambda_g > {interval.limit:.3g} ± {interval.errors['limit']:.1g} m at 90%")
print(f"ln B {result.common.ln_bayes_factor}, under {result.prior}")
