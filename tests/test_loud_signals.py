"""Loud signals, whose posteriors are thin, curved or in specks."""

from functools import partial

import numpy as np
import pytest
from bilby.core.prior import PowerLaw, Uniform
from bilby.gw.utils import greenwich_mean_sidereal_time
from setups import GR, SEGMENT, SIGNAL, TIME, checked_problem, network, priors

from gr_plugins.detectors import inject, simulated_network
from gr_plugins.engine.likelihood.marginal_likelihood import MarginalLikelihood
from gr_plugins.engine.proposals.orientation import Arrival, OrientationGivenSky
from gr_plugins.engine.proposals.proposal import Proposal
from gr_plugins.engine.proposals.triangular_map import TriangularMap
from gr_plugins.engine.sampling.search import Search
from gr_plugins.engine.solve import solve
from gr_plugins.engine.workers import Workers


@pytest.mark.parametrize(
    "angles",
    [{}, {"theta_jn": None, "cos_theta_jn": Uniform(-1, 0.9), "psi": Uniform(0.3, 2.4)}],
)
def test_the_proposed_orientations_have_the_density_that_is_claimed(angles):
    """Weighted by it, the draws must add up to the prior."""
    data, _ = network(3, detectors=("H1", "V1"))
    problem = MarginalLikelihood.of(checked_problem(data, GR, priors(**angles)))
    rng = np.random.default_rng(0)
    template = problem.intrinsic.parameters(problem.intrinsic.draw(1, rng))
    [(_, series)] = problem.series(template, 1)
    sheet = partial(OrientationGivenSky, Arrival.of(series, 0), None)
    points, ln_weights = Proposal([sheet], np.array([0.1, 0.9])).draw(problem.extrinsic, 10**5, rng)
    weights = np.exp(ln_weights) / 10**5
    assert weights.sum() == pytest.approx(1, abs=0.015)
    assert weights @ points[:, 2:] ** 2 == pytest.approx([1 / 3, 1 / 3], abs=0.01)


def test_a_loud_signal_in_a_triangle_keeps_its_mirror_image():
    """The detectors lie in one plane, so a source and its reflection in it fit alike."""
    data = simulated_network(["ET"], SEGMENT, zero_noise=True)
    inject(data, GR, SIGNAL | {"network_snr": 100})
    posterior = solve(checked_problem(data, GR, priors()), samples=2000, seed=1).posterior
    assert np.mean(posterior["theta_jn"] < np.pi / 2) == pytest.approx(0.5, abs=0.05)


def test_an_edge_on_source_in_a_triangle_keeps_all_four_places_where_it_fits_face_on():
    """A quarter turn about the triangle's axis only changes the signal's sign."""
    data = simulated_network(["ET"], SEGMENT, zero_noise=True)
    for ifo in data[1:]:  # the delays between the corners would break the symmetry
        ifo.latitude, ifo.longitude = data[0].latitude, data[0].longitude
    truth = inject(data, GR, SIGNAL | {"network_snr": 150, "theta_jn": 1.56})
    distance = PowerLaw(2, 1, 10 * truth["luminosity_distance"])
    problem = checked_problem(data, GR, priors(luminosity_distance=distance))
    posterior = solve(problem, samples=10_000, seed=1).posterior
    face_on = np.abs(np.cos(posterior["theta_jn"])) > 0.8
    hour = posterior["ra"][face_on] - greenwich_mean_sidereal_time(TIME)
    dec = posterior["dec"][face_on]
    toward = np.array([np.cos(dec) * np.cos(hour), np.cos(dec) * np.sin(hour), np.sin(dec)])
    along = data[0].geometry.x
    across = np.cross(np.cross(along, data[0].geometry.y), along)
    azimuth = np.arctan2(across / np.linalg.norm(across) @ toward, along @ toward)
    turns = (azimuth - np.angle(np.exp(4j * azimuth).mean()) / 4) / (np.pi / 2)
    assert face_on.mean() > 0.05
    counts = np.bincount(np.round(turns).astype(int) % 4, minlength=4)
    assert counts / face_on.sum() == pytest.approx([0.25] * 4, abs=0.05)


def test_templates_slide_far_along_a_thin_ridge_and_stay_on_it():
    model = "binary_black_hole.general_relativity"
    arguments = {"waveform_approximant": "IMRPhenomXAS", "minimum_frequency": 20}
    data, _ = network(250, model=model, arguments=arguments, symmetric_mass_ratio=0.24)
    spins = dict.fromkeys(("chi_1", "chi_2"), Uniform(-0.9, 0.9))
    prior = priors(luminosity_distance=Uniform(1, 500), **spins)
    problem = MarginalLikelihood.of(checked_problem(data, model, prior, arguments))
    rng, workers = np.random.default_rng(0), Workers(1)
    peaks = Search(problem, rng).run(workers)
    problem = problem.tuned(peaks.loudest, peaks.snr)
    search = Search(problem, rng)
    start = np.repeat(search.polish(workers, peaks).loudest[:1], 100, axis=0)
    slid = search._slide(start, 250)
    assert np.ptp(problem.intrinsic.parameters(slid)["chi_2"]) > 1
    assert (
        np.median(problem.incoherent_ln_likelihood(slid))
        > problem.incoherent_ln_likelihood(start[:1])[0] - 5
    )


def test_a_ridge_thinner_than_a_cubics_error_is_still_straightened():
    rng = np.random.default_rng(0)
    free = rng.uniform(-1, 1, (3000, 3))
    points = np.column_stack([free, np.exp(free.sum(axis=1) / 2) + rng.normal(0, 1e-3, 3000)])
    bend = TriangularMap.fit(points, np.full(3000, 1 / 3000))
    assert bend.straighten(points)[:, 3].std() < 1.5e-3  # a cubic leaves 6e-3
    assert bend.restore(bend.straighten(points)) == pytest.approx(points)
