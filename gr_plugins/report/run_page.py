"""The page of one event."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Columns
from ..diagnostics.best_fit import BestFit
from ..engine.tuning import TOLERANCE
from ..errors import unless_it_fails
from ..priors import describe
from ..results.stored import Hypothesis
from ..sources.parameters import with_derived
from ..theories import get_theory
from ..theories.registry import GR
from . import text, verdicts
from .corner import corner_plot, marginals_plot
from .fit_plot import fit_plot
from .page import Listing, Picture, Section, Table, pictured, write_page
from .prior_dependence import prior_picture, prior_table, under_other_priors
from .style import figure_files, shown_keys, varies
from .violin import violin_plot

LEVEL = 0.9
_FIGURES = ("corner", "violin", "marginals", "priors", "fit")


@dataclass(frozen=True)
class Run:
    label: str
    hypotheses: list[Hypothesis]
    """GR first, if it was run."""
    likelihoods: list[Any]
    """bilby's, one a hypothesis."""
    priors: dict[str, Any]
    injection: Columns | None

    @property
    def theories(self) -> list[Hypothesis]:
        return [hypothesis for hypothesis in self.hypotheses if hypothesis.theory != GR]

    @property
    def favourite(self) -> Hypothesis:
        """The theory with the greatest evidence, or GR if there is none."""
        return max(self.theories or self.hypotheses, key=lambda h: h.against_noise.value)


def _figure(stem: Path, name: str) -> Path:
    return Path(f"{stem}_{name}.png")


def report_names(stem: Path) -> list[Path]:
    """Every file that the page of this stem may write."""
    figures = [file for name in _FIGURES for file in figure_files(_figure(stem, name))]
    return [Path(f"{stem}_report.html"), *figures]


def write_run_page(run: Run, stem: Path) -> Path:
    fits = cache(partial(best_fits, run))
    parts: dict[str, Callable[[], list[Any]]] = {
        "Follow-up": lambda: _follow_up(run),
        "Tests and backgrounds": lambda: [*text.p_value_lines(run.hypotheses)],
        "Bayes factors and bounds": lambda: _results(run, stem),
        "Dependence on the prior": lambda: prior_blocks(run, stem),
        "Posteriors": lambda: posterior_blocks(run, stem),
        "The data and the best fit": lambda: [fit_picture(fits(), stem)],
        "Checks": lambda: _checks(run, fits()),
        "Prior edges": lambda: _edges(run),
        "Settings and versions": lambda: _settings(run),
    }
    sections = [Section(name, unless_it_fails("This part", f, str)) for name, f in parts.items()]
    warnings = [f"Caution: {caution}" for caution in text.cautions(run.hypotheses)]
    return write_page(report_names(stem)[0], run.label, _conclusion(run), sections, warnings)


def _conclusion(run: Run) -> str:
    alarms = verdicts.alarms(run.theories)
    best = alarms[0] if alarms else run.favourite
    if not run.theories:
        return f"under {best.theory}, ln B against noise is {best.against_noise}."
    if len(run.theories) > 1 and not alarms:
        return f"{verdicts.all_consistent(run.theories)}."
    sentences = [verdicts.clause(best)]
    if len(run.theories) > 1:
        sentences.append(f"Of {len(run.theories)} theories tried, {len(alarms)} raised an alarm")
    bounds = [text.bound_phrase(bound, as_limit=not alarms) for bound in best.bounds(LEVEL)]
    sentences += [f"As analysed, {', and '.join(bounds)}"] * bool(bounds)
    return ". ".join(sentences) + "."


def _follow_up(run: Run) -> list[Any]:
    blocks: list[Any] = []
    for hypothesis in verdicts.alarms(run.theories):
        clause, rows = verdicts.clause(hypothesis), verdicts.checks(hypothesis)
        blocks += [f"{clause[0].upper()}{clause[1:]}." if rows or blocks else ""]
        blocks += [Table(("Outcome", "Check"), rows)] * bool(rows)
    return list(filter(None, blocks))


def _results(run: Run, stem: Path) -> list[Any]:
    blocks: list[Any] = []
    if run.theories:
        headers, *rows = text.theory_rows(run.theories, LEVEL)
        blocks.append(Table(headers, rows))
    if len(run.theories) > 1:
        violin_plot(run.hypotheses, _figure(stem, "violin"))
        blocks += pictured(_figure(stem, "violin"), "Each deviation's posterior.")
    rows = [(h.theory, str(h.against_noise)) for h in run.hypotheses]
    caption = "Errors are one standard deviation of the Monte Carlo noise."
    blocks.append(Table(("Hypothesis", "ln B against noise"), rows, caption))
    return blocks


def prior_blocks(run: Run, stem: Path) -> list[Any]:
    blocks: list[Any] = []
    for hypothesis in (h for h in run.theories if len(h.deviations) == 1):
        [(name, samples)] = hypothesis.deviations.items()
        parameter = samples.parameter

        def answer(prior: Any, h: Hypothesis = hypothesis) -> tuple[Any, Any]:
            return h.gr_against_noise and h.ln_bayes_factor_vs_gr(prior), h.bound(LEVEL, prior)

        answers = under_other_priors(parameter, *samples.explored, answer)
        if len(run.theories) == 1:
            blocks += prior_picture(parameter, answers, _figure(stem, "priors"))
        blocks += [prior_table(name, answers, f"{LEVEL:.0%}", f"{LEVEL:.0%}")] * bool(answers)
    note = "These come from reweighting. A prior that leaves too few samples is not shown."
    return blocks and [*blocks, note]


def posterior_blocks(run: Run, stem: Path) -> list[Any]:
    """The posteriors overlaid, and how far GR's medians lie from the favourite theory's."""
    truth = run.injection and with_derived(run.injection, get_theory(GR))
    many = len(run.hypotheses) > 2
    path = _figure(stem, "marginals" if many else "corner")
    (marginals_plot if many else corner_plot)(run.hypotheses, path, truth)
    marks = " Thin black lines mark the injection." * bool(truth)
    blocks: list[Any] = pictured(path, f"The posteriors under each hypothesis.{marks}")
    gr, best = run.hypotheses[0], run.favourite
    if gr.theory != GR or best is gr:
        return blocks
    rows = []
    for key in (key for key in shown_keys(gr.posterior) if varies(gr.posterior[key])):
        points = [np.quantile(h.posterior[key], [0.5, 0.05, 0.95]) for h in (gr, best)]
        shift = (points[0][0] - points[1][0]) / gr.posterior[key].std()
        cells = ["{:.5g} ({:.5g} to {:.5g})".format(*each) for each in points]
        rows.append(
            [key, *cells, f"{shift:+.1f}", *([f"{truth.get(key, 0):.5g}"] if truth else [])]
        )
    headers = ["Parameter", "Under GR", f"Under {best.theory}", "Shift"] + ["Injected"] * bool(
        truth
    )
    caption = (
        "Medians and 90% intervals. The shift is GR's median less the theory's, in GR's standard "
        "deviations: the bias of assuming GR if the theory is true."
    )
    return blocks + [Table(headers, rows, caption)] * bool(rows)


def best_fits(run: Run) -> dict[str, BestFit]:
    """GR's and the favourite theory's."""
    pairs = zip(run.hypotheses, run.likelihoods, strict=True)
    shown = GR, run.favourite.theory
    return {h.theory: BestFit.of(exact, h.posterior) for h, exact in pairs if h.theory in shown}


def fit_picture(fits: dict[str, BestFit], stem: Path) -> Picture:
    fit_plot(fits, _figure(stem, "fit"))
    caption = (
        "Left: the whitened data and each posterior's most likely signal, within the signal's "
        "band. Right: how each fit gathers its likelihood."
    )
    return Picture(_figure(stem, "fit"), caption)


def _checks(run: Run, fits: dict[str, BestFit]) -> list[Any]:
    rows = []
    for hypothesis in run.hypotheses:
        record, check = hypothesis.record, hypothesis.record.get("check")
        rows.append(
            [
                *(hypothesis.theory, record["path"], f"{record['effective_samples']:,.0f}"),
                f"{check['rms']:.3f} rms, {check['largest']:.3f} at most" if check else "",
                f"{record['search_coverage']:.0%}" if "search_coverage" in record else "",
            ]
        )
    headers = (
        "Hypothesis",
        "Likelihood",
        "Effective samples",
        "Against exact ln L",
        "Prior searched",
    )
    fit = fits[run.favourite.theory]
    residuals = zip(fit.detectors, fit.residual_power, fit.residual_peak, strict=True)
    return [
        Table(headers, rows, f"A fast run ends only within {TOLERANCE} rms of bilby's ln L."),
        Table(
            ("Detector", "Residual power over the PSD's", "Loudest residual"),
            [(name, f"{power:.3f}", f"{peak:.1f} σ") for name, power, peak in residuals],
            f"With the best fit under {run.favourite.theory} taken out. Gaussian noise leaves "
            "a power near 1, less what a window removes, and a peak of 3 to 5 σ.",
        ),
    ]


def _edges(run: Run) -> list[Any]:
    rows = [(h.theory, key, f"{at:.12g}") for h in run.hypotheses for key, at in h.record["edges"]]
    none = (
        "No posterior of a mass, spin, distance, time or deviation leans on an edge of its prior."
    )
    advice = "The likelihood is still high there, so the results depend on that edge."
    table = Table(("Hypothesis", "Parameter", "Edge"), rows, advice)
    return [table if rows else none]


def _settings(run: Run) -> list[Any]:
    record, exact = run.hypotheses[-1].record, run.likelihoods[-1]
    network = exact.interferometers
    bands = [f"{i.name} ({i.minimum_frequency:g} to {i.maximum_frequency:g} Hz)" for i in network]
    arguments = exact.waveform_generator.waveform_arguments
    rows = {
        "Source models": ", ".join(h.record["model"] for h in run.hypotheses),
        "Detectors": ", ".join(bands),
        "Data": f"{network.duration:g} s at {network.sampling_frequency:g} Hz, "
        f"from GPS {network.start_time:.3f}",
        "Waveform arguments": ", ".join(f"{k} = {v}" for k, v in arguments.items()),
        "Injection": ", ".join(f"{k} = {v:.12g}" for k, v in (run.injection or {}).items()),
        "Sampling seed": record["seed"],
        "Generation seed": record.get("generation_seed", ""),
        "Cosmology": record["cosmology"],
        "Versions": ", ".join(f"{name} {number}" for name, number in record["versions"].items()),
    }
    texts = {key: describe(prior, exactly=True) for key, prior in run.priors.items()}
    for samples in (each for h in run.hypotheses for each in h.deviations.values()):
        if samples.own_prior != describe(run.priors[samples.name]):  # fitted to the segment
            texts[samples.name] = samples.own_prior
    priors = "\n".join(f"{key} = {prior}" for key, prior in texts.items())
    blocks: list[Any] = [Table(("Setting", "Value"), [row for row in rows.items() if row[1] != ""])]
    blocks += [record["notes"]] * bool(record["notes"]) + [Listing("Priors", priors)]
    blocks += [Listing("The ini file", record["ini"])] if "ini" in record else []
    return blocks
