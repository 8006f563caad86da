"""Any waveform that bilby can call on its uniform grid, as a baseline.

Its symmetries are probed. An aligned quadrupole's amplitude and phase are read off that grid. Any
other is split into harmonics, and each is divided by the chirp of an aligned waveform like it.
"""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
from scipy.interpolate import CubicSpline

from ..arrays import Array, Columns
from ..errors import InputError
from ..theories import Binary, Mode, Theory
from .baseline import WHOLE, Baseline, Modes, Settings, Signal
from .stationary_phase import inspiral_phase
from .symmetries import Symmetries, fourier_phases
from .unwrap import unwrapped_phase

_AT_ONE_MEGAPARSEC = {"luminosity_distance": 1.0, "phase": 0.0}
_CHIRP_SPACING = 0.03  # in ln f
_STEP = 0.25  # Hz
_LONGEST = 64.0  # seconds of chirp, for which that step resolves what is not in the 2PN phase


class GridBaseline(Baseline):
    @abstractmethod
    def symmetries(self, settings: Settings) -> Symmetries: ...

    @abstractmethod
    def _twin(self, frequency: Array, columns: Columns, settings: Settings) -> Signal:
        """An aligned quadrupole that chirps like this waveform."""

    def approximant(self, settings: Settings) -> str:
        return self.name

    def is_one_component(self, settings: Settings) -> bool:
        return self.symmetries(settings).one_component

    def is_cheap(self, settings: Settings) -> bool:
        return self.symmetries(settings).on_sequence

    def why_not_fast(self, point: Columns, settings: Settings) -> str | None:
        return self.symmetries(settings).why_not_fast(self.approximant(settings))

    def modes(self, settings: Settings, *, by_ell: bool = False) -> Modes:
        return {(max(m, 2), m): {} for m in self.symmetries(settings).orders or (2,)}

    def _check_split(self, theory: Theory, settings: Settings) -> None:
        """For a theory that we apply, where only the orbital phase tells the harmonics apart."""
        if theory.treats_modes_alike and not theory.defines("extra_polarisations"):
            return
        found = self.symmetries(settings)
        if not found.splits_exactly or (len(found.orders) > 1 and _tells_ell_apart(theory)):
            raise InputError(
                f"{theory.name} changes each mode differently, and those of "
                f"{self.approximant(settings)} cannot be told apart. Use IMRPhenomXHM or XPHM."
            )

    def by_mode(
        self, frequency: Array, parameters: Columns, settings: Settings, modes: Modes, uniform: bool
    ) -> Array | None:
        if len(modes) == 1 or any(modes.values()):
            return super().by_mode(frequency, parameters, settings, modes, uniform)
        phases, transform = fourier_phases(m for _, m in modes)
        turned = []
        for phase in parameters["phase"] + phases:
            one = super().by_mode(
                frequency, parameters | {"phase": phase}, settings, WHOLE, uniform
            )
            if one is None:
                return None
            turned.append(one[0])
        return np.tensordot(transform, turned, 1)

    def _binaries(self, columns: Columns, settings: Settings) -> Iterator[tuple[Columns, Settings]]:
        """One at a time, with what LAL is to apply among the settings."""
        native = columns.get("lal", {})
        given = {key: columns.get(key, 0.0) for key in self.arguments} | _AT_ONE_MEGAPARSEC | native
        for row in np.hstack(np.broadcast_arrays(*map(np.atleast_2d, given.values()))).tolist():
            binary = dict(zip(given, row, strict=True))
            own = {key: binary.pop(key) for key in native}
            yield binary, settings | own

    def _step(self, length: float, settings: Settings) -> float:
        return _STEP / max(np.ceil(length / _LONGEST), 1)

    def _on_grid(
        self, start: float, binary: Columns, settings: Settings, modes: Modes, least_step: float = 0
    ) -> tuple[Array, Array] | None:
        """The frequencies at which there is a signal, and the modes there."""
        if not np.isfinite([*binary.values()]).all():
            return None
        length = 5 / (6 * np.pi) * inspiral_phase(start, Binary.from_parameters(binary)) / start
        step = max(self._step(length, settings), least_step)
        grid = step * np.arange(int(settings.get("maximum_frequency", 1024) / step) + 2)
        strain = self.by_mode(grid, binary, settings, modes, uniform=True)
        if strain is None or np.count_nonzero(kept := (strain[0, 0] != 0) & (grid > 0)) < 4:
            return None
        return grid[kept], strain[..., kept]

    def harmonic(self, frequency: Array, columns: Columns, settings: Settings) -> Signal:
        if not self.is_one_component(settings):
            return self._twin(frequency, columns, settings)
        binaries = [*self._binaries(columns | {"theta_jn": 0.0}, settings)]
        found = np.full((2, len(binaries), len(frequency)), np.nan)
        for index, (binary, own) in enumerate(binaries):
            if on_grid := self._on_grid(frequency[0], binary, own, WHOLE):
                grid, plus, source = on_grid[0], on_grid[1][:, 0], Binary.from_parameters(binary)
                chirp = inspiral_phase(grid, source)[None]
                beyond = unwrapped_phase(np.log(grid), -np.angle(plus), plus != 0, chirp) - chirp
                spline = CubicSpline(grid, np.vstack([np.abs(plus), beyond]), axis=1)
                amplitude, phase = spline(np.minimum(frequency, grid[-1]))
                found[0, index] = amplitude * (frequency <= grid[-1] + np.diff(grid[-2:]))
                found[1, index] = phase + inspiral_phase(frequency, source)
        return Signal.face_on(found[0], found[1])

    def components(
        self, frequency: Array, columns: Columns, settings: Settings, modes: Modes
    ) -> Signal:
        if self.is_one_component(settings):
            return super().components(frequency, columns, settings, modes)
        phase = self._chirps(frequency, columns, settings, [m for _, m in modes])
        envelope = np.full((*phase.shape[:2], 2, len(frequency)), np.nan, complex)
        # The envelopes are smooth, so the grid need be no finer than the nodes.
        step = (
            2 ** np.rint(np.log2(frequency[1] - frequency[0]))
            * self.symmetries(settings).on_coarse_grid
        )
        for index, (binary, own) in enumerate(self._binaries(columns, settings)):
            on_grid = np.isfinite(phase[index]).all() and self._on_grid(
                frequency[0], binary, own, modes, step
            )
            if on_grid:
                # Only the grid's points next to the nodes are used.
                near = np.searchsorted(on_grid[0], frequency)[:, None] + np.arange(-2, 2)
                near = np.unique(near.clip(0, len(on_grid[0]) - 1))
                grid, strain = on_grid[0][near], on_grid[1][..., near]
                chirps = CubicSpline(np.log(frequency), phase[index], axis=1)(np.log(grid))
                smooth = CubicSpline(grid, strain * np.exp(1j * chirps)[:, None], axis=2)
                envelope[index] = smooth(frequency) * (frequency <= grid[-1] + max(step, _STEP))
        return Signal(envelope, phase, np.full(len(phase), np.inf))

    def _chirps(
        self, frequency: Array, columns: Columns, settings: Settings, m: list[int]
    ) -> Array:
        """By binary and harmonic, as in `carried`. They need only be near the waveform's own."""
        if m == [2]:
            return self._twin(frequency, columns, settings).phase
        carried = np.log(np.outer(2 / np.array(m), frequency))
        count = int(np.ptp(carried) / _CHIRP_SPACING) + 2
        wide = np.linspace(carried.min(), carried.max(), count)
        chirp = self._twin(np.exp(wide), columns, settings).chirp
        failed = np.where(np.isfinite(chirp).all(axis=1), 1, np.nan)[:, None, None]
        spline = CubicSpline(wide, np.nan_to_num(chirp), axis=1)
        return spline(carried) * np.array(m)[:, None] / 2 * failed


def _tells_ell_apart(theory: Theory) -> bool:
    frequency, binary = np.geomspace(10, 1000, 32), Binary(20.0, 15.0, 400.0, ra=1.0, dec=0.5)
    values = {
        p.name: p.default_prior.rescale(0.3) if p.default_prior else 1.0 for p in theory.parameters
    }
    changes = (theory.change(frequency, binary, Mode(ell, 2, 1), **values) for ell in (2, 3))
    return not all(np.array_equal(*pair) for pair in zip(*changes, strict=True))
