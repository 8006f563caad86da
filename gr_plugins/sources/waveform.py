"""Baseline × theory: the one piece of code behind every source model.

h = Σ over modes and helicities of h_GR × amplitude × exp(−i δΨ), plus any extra polarisations
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..arrays import Array, Columns, Values
from ..errors import InputError, suggestion
from ..theories import Binary, Mode, Theory, get_theory
from ..theories.combined import change_of
from ..theories.contract import POLARISATIONS, effect
from ..theories.registry import TheoryLike
from .baseline import WHOLE, Baseline, Modes, Settings, Signal
from .lal_waveform import BlackHoles, NeutronStars
from .own_model import OwnModel
from .stationary_phase import StationaryPhase, inspiral_phase, isco_frequency

BASELINES = {each.name: each for each in (StationaryPhase(), BlackHoles(), NeutronStars())}


@dataclass(frozen=True, init=False)
class Waveform:
    baseline: Baseline
    theory: Theory

    def __init__(self, baseline: str | Baseline | Callable[..., Any], theory: TheoryLike) -> None:
        """The baseline is one of ours by name, or any bilby source model."""
        if isinstance(baseline, str) and baseline not in BASELINES:
            raise InputError(f"there is no baseline {baseline}. {suggestion(baseline, BASELINES)}")
        if not isinstance(baseline, Baseline):
            baseline = BASELINES[baseline] if isinstance(baseline, str) else OwnModel(baseline)
        vars(self).update(baseline=baseline, theory=get_theory(theory))
        for name in {*self.deviations} & {*self.baseline.arguments, "ra", "dec", "psi"}:
            raise InputError(f"{name} is already a parameter of the source. Rename the theory's.")

    @property
    def theory_name(self) -> str:
        return self.theory.name

    @property
    def path(self) -> str:
        package = f"{__package__}." * (self.baseline.name in BASELINES)
        return f"{package}{self.baseline.name}.{self.theory_name}"

    @property
    def deviations(self) -> tuple[str, ...]:
        """All of the theory's parameters."""
        return tuple(parameter.name for parameter in self.theory.parameters)

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.baseline.arguments + ("ra", "dec") * self.theory.uses_sky + self.deviations

    def under(self, theory: TheoryLike) -> Self:
        return type(self)(self.baseline, theory)

    @cached_property
    def extras(self) -> list[tuple[str, int]]:
        """The theory's extra polarisations, by name and m."""
        binary, theory = Binary(20.0, 15.0, 400.0, ra=1.0, dec=0.5), self.theory
        return list(theory.extra_polarisations(np.array([50.0]), binary, **theory.nulls))

    @property
    def polarisations(self) -> list[str]:
        return list(dict.fromkeys([*POLARISATIONS[:2], *(name for name, _ in self.extras)]))

    def modes(self, settings: Settings) -> Modes:
        return self.baseline.modes(settings, by_ell=self.theory.defines("change"))

    def orders(self, settings: Settings) -> list[int]:
        """The m of each of the `components`, which run by harmonic and then by polarisation."""
        harmonics = self.baseline.harmonics(settings, self.modes(settings))
        return [m for _, m in (*harmonics, *self.extras) for _ in self.polarisations]

    def phase_is_a_factor(self, settings: Settings) -> bool:
        return self.baseline.phase_is_a_factor(settings) and all(m == 2 for _, m in self.extras)

    def check(self, parameters: Columns, settings: Settings, *, uniform: bool) -> None:
        if "frequency_nodes_linear" in settings:
            raise InputError("a reduced basis built for GR cannot hold these models. Use another.")
        for part in self.theory.parts:
            self.baseline.check(part, parameters, settings, uniform=uniform)
            part.check(not self.phase_is_a_factor(settings), **part.own(parameters))

    def _split(self, parameters: Columns, settings: Settings) -> tuple[Columns, list[Theory]]:
        """What LAL is to apply, and the theories that are left for us."""
        native: Columns = {}
        ours = []
        for part in self.theory.parts:
            keys = self.baseline.lal_parameters(part, part.own(parameters), settings)
            native |= keys
            ours += [part] if part.parameters and not keys else []
        return native, ours

    def polarizations(
        self, frequency: Array, parameters: Columns, settings: Settings
    ) -> dict[str, Array] | None:
        """Of one binary, at the frequencies that bilby's likelihood asks for."""
        settings = dict(settings)
        edges = settings.pop("frequency_bin_edges", None)
        chosen = settings.pop("frequencies", None)  # multibanding
        if not settings.pop("fiducial", 1):  # relative binning
            chosen = edges
        uniform = chosen is None
        frequency = frequency if uniform else np.asarray(chosen, float)
        self.check(parameters, settings, uniform=uniform)

        native, ours = self._split(parameters, settings)
        arguments = {name: parameters[name] for name in self.baseline.arguments}
        if not ours:
            return self.baseline.polarizations(
                frequency, arguments, settings | native, uniform=uniform
            )
        modes = WHOLE if all(part.treats_modes_alike for part in ours) else self.modes(settings)
        strains = self.baseline.by_mode(frequency, arguments, settings | native, modes, uniform)
        if strains is None:
            return None
        total = {name: np.zeros(len(frequency), complex) for name in self.polarisations}
        low, high = self.baseline.band(settings) if uniform else (0, np.inf)
        for mode, strain in zip(modes, strains, strict=True):
            present = strain.any(axis=0) & (frequency > 0) & (frequency >= low)
            tensor = strain[:, present]
            phase, tensor = _changed(ours, frequency[present], parameters | arguments, mode, tensor)
            total["plus"][present] += tensor[0] * (factor := np.exp(-1j * phase))
            total["cross"][present] += tensor[1] * factor
        if self.extras:
            inside = (frequency > 0) & (frequency >= low) & (frequency <= high)
            columns = self._as_columns(parameters | arguments)
            for name, m, amplitude, phase in self._extra(frequency[inside], columns, settings):
                turned = amplitude * np.exp(1j * (m * parameters["phase"] - phase))
                total[name][inside] += turned[0] / parameters["luminosity_distance"]
        return total

    def _as_columns(self, parameters: Columns) -> Columns:
        names = [name for name in self.arguments if name in parameters]
        arrays = np.broadcast_arrays(*(np.reshape(parameters[name], (-1, 1)) for name in names))
        return dict(zip(names, arrays, strict=True))

    def _extra(
        self, frequency: Array, columns: Columns, settings: Settings
    ) -> list[tuple[str, int, Array, Array]]:
        """Each extra polarisation's name, m, and amplitude and phase at 1 Mpc."""
        binary, found = Binary.from_parameters(columns), []
        changes = self.theory.extra_polarisations(frequency, binary, **self.theory.own(columns))
        for (name, m), (phase, amplitude) in changes.items():
            gr = self.baseline.carried(frequency, columns, settings, m).ended(frequency)
            found.append((name, m, amplitude * gr.amplitude, gr.chirp + phase))
        return found

    def harmonic(self, frequency: Array, parameters: Columns, settings: Settings) -> Signal:
        """The dominant harmonic of many binaries, in the helicity that dominates each.

        The distance matters only to the theory.
        """
        columns = self._as_columns(parameters)
        binary = Binary.from_parameters(columns)
        native, ours = self._split(columns, settings)
        gr = self.baseline.harmonic(frequency, columns | {"lal": native}, settings)
        change = change_of(ours, frequency, binary, Mode(2, 2, 1), columns)
        if self.theory.defines("change"):
            left = change_of(ours, frequency, binary, Mode(2, 2, -1), columns)
            pairs = zip(change, left, strict=True)
            phase, amplitude = (np.where(np.cos(binary.theta_jn) >= 0, *pair) for pair in pairs)
            change = phase, amplitude
        return Signal.face_on(gr.amplitude * change[1], gr.chirp + change[0], gr.last_frequency)

    def components(self, frequency: Array, parameters: Columns, settings: Settings) -> Signal:
        """Like `harmonic`, for the whole signal at each binary's own inclination."""
        columns, modes = self._as_columns(parameters), self.modes(settings)
        native, ours = self._split(columns, settings)
        gr = self.baseline.components(frequency, columns | {"lal": native}, settings, modes)
        if not ours:
            return gr
        harmonics = self.baseline.harmonics(settings, modes)
        shape = len(gr.phase), len(harmonics) + len(self.extras)
        envelope = np.zeros((*shape, len(self.polarisations), len(frequency)), complex)
        phase = np.zeros((*shape, len(frequency)))
        for index, (mode, _) in enumerate(harmonics):
            tensor = gr.envelope[:, index].swapaxes(0, 1)
            change, tensor = _changed(ours, frequency, columns, mode, tensor)
            envelope[:, index, :2] = tensor.swapaxes(0, 1)
            phase[:, index] = gr.phase[:, index] + change
        extra = self._extra(frequency, columns, settings) if self.extras else []
        for index, (name, _, amplitude, own) in enumerate(extra, start=len(harmonics)):
            envelope[:, index, self.polarisations.index(name)], phase[:, index] = amplitude, own
        return Signal(envelope, phase, gr.last_frequency)

    def effect(self, frequency: Array, parameters: Columns) -> Array:
        """All that the theory changes, as `contract.effect` gives it."""
        binary = Binary.from_parameters(parameters)
        return effect(self.theory, frequency, binary, self.theory.own(parameters))

    def arrival_times(self, low: float, high: float, binary: Binary, values: Columns) -> Array:
        """When frequencies across a band arrive, in seconds after the GR coalescence.

        This uses the 2PN chirp, which is good to a few per cent, and the theory's group delay.
        """
        end = np.maximum(np.minimum(high, isco_frequency(binary)), low)
        frequency = np.geomspace(low, end, 32)

        def phase(f: Array) -> Array:
            change = self.theory.change(f, binary, Mode(2, 2, 1), **values)
            return inspiral_phase(f, binary) + change[0]

        step = 1e-6 * frequency
        return (phase(frequency + step) - phase(frequency - step)) / (4 * np.pi * step)


def _changed(
    theories: Sequence[Theory],
    frequency: Array,
    columns: Columns,
    mode: tuple[int, int],
    tensor: Array,
) -> tuple[Values, Array]:
    """The two helicities' mean δΨ, and h₊ and h× with all the rest of the change."""
    binary = Binary.from_parameters(columns)
    phase, amplitude = change_of(theories, frequency, binary, Mode(*mode, 1), columns)
    if not any(theory.defines("change") for theory in theories):
        return phase, tensor * amplitude
    left_phase, left_amplitude = change_of(theories, frequency, binary, Mode(*mode, -1), columns)
    half_apart = np.exp(0.5j * (left_phase - phase))
    right = (tensor[0] + 1j * tensor[1]) / 2 * amplitude * half_apart
    left = (tensor[0] - 1j * tensor[1]) / 2 * left_amplitude / half_apart
    return (phase + left_phase) / 2, np.array([right + left, -1j * (right - left)])
