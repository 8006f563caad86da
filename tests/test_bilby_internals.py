"""What we assume of bilby's private names. A failure here means that a new bilby has moved one."""

import re
from pathlib import Path

import bilby
import numpy as np
import pytest
from bilby.core.prior import Uniform
from bilby.core.sampler.base_sampler import SamplingMarginalisedParameterError
from bilby.gw import GravitationalWaveTransient
from bilby_pipe.parser import create_parser
from setups import GR, generator, network, priors

import gr_plugins
from gr_plugins import bilby_internals as internals


def test_no_other_module_uses_a_private_name_of_a_library():
    package = Path(gr_plugins.__file__).parent
    texts = {path: path.read_text() for path in package.rglob("*.py")}
    del texts[package / "bilby_internals.py"]
    ours = {*re.findall(r"(?:def |self\.|^ +)(_\w+)(?=[(:]|,| =)", "".join(texts.values()), re.M)}
    used = {name for text in texts.values() for name in re.findall(r"\w\.(_[a-z]\w+)", text)}
    assert {name for name in used - ours if "gr_plugins" not in name} == {"_exit", "_replace"}


def test_a_source_model_sees_the_likelihood_and_generator_that_call_it():
    seen = []

    def source(frequency_array, mass_1, **_):
        seen.extend(caller for _, caller in internals.callers(object))

    data, truth = network()
    waveforms = bilby.gw.WaveformGenerator(8, 512, 0, source)
    likelihood = GravitationalWaveTransient(data, waveforms)
    likelihood.log_likelihood_ratio(truth)
    assert {id(waveforms), id(likelihood)} <= set(map(id, seen))


def test_changed_waveform_arguments_act_at_once_and_only_on_the_copy():
    data, truth = network()
    likelihood = GravitationalWaveTransient(data, generator(GR))
    whole = likelihood.log_likelihood_ratio(truth)
    cut = internals.with_waveform_arguments(likelihood, {"maximum_frequency": 50})
    assert cut.log_likelihood_ratio(truth) < 0.8 * whole
    assert likelihood.log_likelihood_ratio(truth) == whole


def test_the_marginalised_distances_span_the_prior(monkeypatch):
    monkeypatch.setattr(GravitationalWaveTransient, "_setup_distance_marginalization", print)
    likelihood = GravitationalWaveTransient(
        network()[0], generator(GR), priors=priors(), distance_marginalization=True
    )
    assert internals.marginalised_distances(likelihood)[[0, -1]] == pytest.approx([50, 4000])


def test_bilby_refuses_to_sample_what_is_declared_marginalised(folder):
    likelihood = GravitationalWaveTransient(network()[0], generator(GR))
    internals.declare_marginalised(likelihood, ["luminosity_distance"])
    assert likelihood.distance_marginalization
    with pytest.raises(SamplingMarginalisedParameterError):
        bilby.run_sampler(likelihood, priors())


def test_saved_contents_rebuild_a_result():
    contents = internals.saved_contents(bilby.result.Result(label="a", log_evidence=3.0))
    assert (contents.pop("__module__"), contents.pop("__name__")) == ("bilby.core.result", "Result")
    assert bilby.result.Result(**contents).log_evidence == 3


def test_arguments_and_settings_are_listed():
    assert internals.split_arguments("minimum=0,maximum=1") == {"minimum": "0", "maximum": "1"}
    assert "duration" in {action.dest for action in internals.parser_actions(create_parser())}


def test_a_samplers_hooks_are_called_in_turn(folder):
    class Mine(internals.Sampler):
        external_sampler_name, default_kwargs = "numpy", {"size": 1}

        def translate(self, settings):
            settings["size"] = settings.pop("length")

        def check(self, settings):
            self.checked = dict(settings)

    likelihood = bilby.likelihood.GaussianLikelihood(np.ones(2), np.ones(2), lambda x, a: a * x, 1)
    sampler = Mine(likelihood, {"a": Uniform(0, 1)}, length=5, soft_init=True)
    assert (sampler.checked, sampler.cached_result) == ({"size": 5}, None)
