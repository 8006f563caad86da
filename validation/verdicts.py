"""How often the verdict is right, on alarms of known cause and on clean GR signals.

    python validation/verdicts.py SHARED WORK [--first-seed N] [--workers N] [KIND[=COUNT] ...]

It resumes from WORK. Signals are drawn until enough of a kind raise an alarm. The analyses are not
told what was injected. Exits with 1 if a target is missed.
"""

import argparse
import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
from bilby.core.prior import PowerLaw, Uniform
from scipy import stats

import gr_plugins
from gr_plugins.detectors import Segment, inject, observed_network, simulated_network
from gr_plugins.diagnostics.best_fit import whitening
from gr_plugins.files import write_text
from gr_plugins.follow_up import FollowUp
from gr_plugins.pipeline.display import quiet_bilby
from gr_plugins.pipeline.hypothesis import Method
from gr_plugins.problem.problem import Problem, exact_likelihood
from gr_plugins.sources import Model

COUNTS = {"priors": 20, "waveform": 20, "glitch": 20, "deviation": 40, "clean": 200}
TIME, XAS = 1126259642.0, {"waveform_approximant": "IMRPhenomXAS"}
DEVIATIONS = {"dchi_0": 0.5, "dchi_2": 1.6, "dchi_3": 1.0, "dchi_4": 8, "dchi_minus2": 0.03}
THEORIES = [*DEVIATIONS, "massive_graviton"]
REAL = {"GW150914": 1126259462.4, "GW151012": 1128678900.4}


def noise(kind, seed, shared, rng):
    """Every other deviation is in real noise, some seconds from an event."""
    if kind != "deviation" or seed % 2:
        return simulated_network(["H1", "L1"], Segment(TIME, 4, 1024, 1, 20, 448), seed=seed), TIME
    name = rng.choice([*REAL])
    when = round(REAL[name] + rng.choice([-1, 1]) * rng.uniform(5, 11), 1)
    files = {d: next((shared / "catalogue" / name).glob(f"*{d}*")) for d in ("H1", "L1")}
    return observed_network([*files], Segment(when, 4, 1024, 1, 20, 448), files), when


def add_glitch(network, when, rng):
    """A sine-Gaussian, a blip, an arch of scattered light or a burst of noise."""
    row = rng.integers(len(network))
    ifo, scale = network[row], whitening(network)[row]
    t = ifo.time_array - when - rng.uniform(-0.15, 0)
    centre, width = rng.uniform(40, 120), rng.uniform(0.01, 0.06)
    shapes = [
        np.exp(-((t / width) ** 2)) * np.cos(2 * np.pi * centre * t + rng.uniform(0, 6)),
        t * np.exp(-((t * centre * 4) ** 2)),
        np.exp(-((t / 0.15) ** 2)) * np.cos(2 * np.pi * (centre / 2 * t - 60 * t**3)),
        np.exp(-((t / width) ** 2))
        * np.cos(2 * np.pi * t[:, None] * rng.uniform(30, 140, 6) + rng.uniform(0, 6, 6)).sum(1),
    ]
    glitch = np.fft.rfft(shapes[rng.integers(len(shapes))]) * ifo.frequency_mask
    glitch *= rng.uniform(10, 22) / np.linalg.norm(glitch * scale)
    ifo.strain_data.frequency_domain_strain = ifo.frequency_domain_strain + glitch


def case(kind, seed, shared):
    rng = np.random.default_rng([seed, [*COUNTS].index(kind)])
    network, when = noise(kind, seed, shared, rng)
    theory, waveform, injected = str(rng.choice(THEORIES)), XAS, "general_relativity"
    source = {"chirp_mass": rng.uniform(16, 30), "mass_ratio": rng.uniform(0.4, 1)}
    source |= {"theta_jn": np.arccos(rng.uniform(-1, 1)), "dec": np.arcsin(rng.uniform(-1, 1))}
    source |= {key: rng.uniform(0, np.pi * n) for key, n in {"psi": 1, "phase": 2, "ra": 2}.items()}
    source |= {"geocent_time": when, "network_snr": rng.uniform(12, 30)}
    spins, most_spin = dict(zip(("chi_1", "chi_2"), rng.uniform(-0.5, 0.5, 2), strict=True)), 0.95
    if kind == "priors":
        spins, most_spin = dict.fromkeys(spins, rng.choice([-1, 1]) * rng.uniform(0.3, 0.8)), 0.05
    elif kind == "waveform":
        spins = {"a_1": rng.uniform(0.6, 0.9), "tilt_1": rng.uniform(1, 2), "a_2": 0.2}
        spins |= {"tilt_2": 0.5, "phi_12": rng.uniform(0, 6), "phi_jl": rng.uniform(0, 6)}
        source |= {"mass_ratio": rng.uniform(0.2, 0.45), "theta_jn": rng.uniform(0.8, 2.3)}
        source["network_snr"], waveform = (
            rng.uniform(35, 50),
            {"waveform_approximant": "IMRPhenomXPHM"},
        )
    elif kind == "deviation":
        size = rng.uniform(0.6, 1.2) * rng.choice([-1, 1])
        graviton = {"lambda_g": 1.5e15 / abs(size)}
        source |= {theory: size * DEVIATIONS[theory]} if theory in DEVIATIONS else graviton
        source["network_snr"], injected = rng.uniform(20, 35), theory
    model = f"binary_black_hole.{injected}"
    inject(network, model, source | spins, waveform_arguments=waveform, enforce_duration=False)
    if kind == "glitch":
        add_glitch(network, when, rng)
    for ifo in network:
        del ifo.meta_data["injected"]
    priors = {"chirp_mass": Uniform(12, 45), "mass_ratio": Uniform(0.1, 1)}
    priors |= {key: Uniform(-most_spin, most_spin) for key in ("chi_1", "chi_2")}
    return network, theory, priors | {"luminosity_distance": PowerLaw(2, 20, 10_000)}, when


@quiet_bilby()
def analysed(kind, shared, work, seed):
    if (path := work / f"{kind}_{seed}.json").exists():
        return json.loads(path.read_bytes())

    network, theory, priors, when = case(kind, seed, shared)
    analysis = gr_plugins.analyse(
        *(network, f"binary_black_hole.{theory}", priors),
        **{"trigger_time": when, "waveform_arguments": XAS, "seed": seed, "progress": False},
        **{"accept_residuals": True, "follow_up": False},
        method=Method(sampler_settings={"samples": 1000}),
        tests=["residuals"] * (kind == "clean"),
    )
    factor, verdict = analysis.ln_bayes_factor_vs_gr().value, analysis.verdict()
    counts = {"clean": True, "deviation": factor > 10}.get(kind, verdict.kind != "gr")
    start = time.process_time()
    if (
        counts and verdict.kind != "gr"
    ):  # apart from the run, to spare the signals that do not count
        gr, tested = (
            Problem(exact_likelihood(network, Model("binary_black_hole", name), XAS), result.priors)
            for name, result in analysis.results.items()
        )
        verdict = FollowUp(gr, analysis.gr, 1, seed, 1).verdict(tested, analysis.theory)
    row = {"seed": seed, "theory": theory, "ln_b": factor, "counts": counts}
    row |= {"quantile": analysis.gr_quantile(), "seconds": time.process_time() - start}
    row |= asdict(verdict) | analysis.tests.get("residuals", {})
    write_text(path, json.dumps(row))
    return row


def main():
    parser = argparse.ArgumentParser()
    for name in ("shared", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("kinds", nargs="*", default=[*COUNTS])
    parser.add_argument("--first-seed", type=int, default=1100)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_intermixed_args()
    options.work.mkdir(parents=True, exist_ok=True)
    met, alarms = [], []
    with ProcessPoolExecutor(options.workers) as pool:
        for kind, _, count in (text.partition("=") for text in options.kinds):
            rows, seed, count = [], options.first_seed, int(count or COUNTS[kind])
            one = partial(analysed, kind, options.shared, options.work)
            while len(rows) < count:
                seeds = range(seed, seed := seed + count - len(rows))
                rows += [row for row in pool.map(one, seeds) if row["counts"]]
            unexplained = np.mean([row["kind"] == "unexplained" for row in rows])
            longest = max(row["seconds"] for row in rows)
            line = f"{kind}: {count} signals, {unexplained:.1%} unexplained"
            line += f", followed up in {longest:.0f} CPU-s at most"
            met.append(longest <= 300)
            if kind == "clean":
                uniform = stats.kstest([row["p_value"] for row in rows], "uniform").pvalue
                line += f". The residuals' p-values are uniform with p = {uniform:.2g}"
                met += [unexplained <= 0.01, uniform > 0.01]
            elif kind == "deviation":
                met.append(unexplained >= 0.9)
            else:
                alarms += (right := [row["cause"] == kind for row in rows])
                line += f". {sum(right)} have the right cause"
            print(line, flush=True)
    return int(not all(met) or sum(alarms) < 0.95 * len(alarms))


if __name__ == "__main__":
    sys.exit(main())
