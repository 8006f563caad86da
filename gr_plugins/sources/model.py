"""Waveforms as bilby source models, and finding them by name."""

from collections.abc import Callable
from functools import cache
from inspect import Parameter, Signature, isfunction
from typing import Any

from bilby.gw.source import lal_binary_black_hole, lal_binary_neutron_star

from ..arrays import Array
from ..errors import InputError, suggestion
from ..theories import theory_names
from ..theories.registry import GR
from .guards import forget_last_call, guard
from .waveform import BASELINES, Waveform

_STOCK = {
    lal_binary_black_hole: "binary_black_hole",
    lal_binary_neutron_star: "binary_neutron_star",
}


class Model(Waveform):
    """A theory on a baseline, as in ``Model("binary_black_hole", Mine)``."""

    @property
    def function(self) -> Callable[..., Any]:
        """The bilby source model."""
        return _function(self)


@cache
def _function(model: Model) -> Callable[..., Any]:
    names = model.arguments

    def source_model(frequency_array: Array, *args: float, **kwargs: Any) -> Any:
        parameters = dict(zip(names, args, strict=False))
        if missing := [name for name in names[len(args) :] if name not in kwargs]:
            raise TypeError(f"{model.path} needs {', '.join(missing)}")
        parameters.update({name: kwargs.pop(name) for name in names[len(args) :]})
        try:
            strain = model.polarizations(frequency_array, parameters, kwargs)
            guard(model, parameters, kwargs, strain)
        except Exception:
            forget_last_call()
            raise
        return strain

    # bilby passes on only the parameters that the signature names.
    named = [Parameter(n, Parameter.POSITIONAL_OR_KEYWORD) for n in ("frequency_array", *names)]
    signature = Signature([*named, Parameter("kwargs", Parameter.VAR_KEYWORD)])
    vars(source_model).update(__signature__=signature, model=model)
    source_model.__module__, source_model.__name__ = model.path.rsplit(".", 1)
    source_model.__qualname__ = source_model.__name__
    source_model.__doc__ = model.theory.__doc__
    return source_model


def find_model(path: str) -> Model:
    """The model named ``gr_plugins.sources.<baseline>.<theory>`` or ``<baseline>.<theory>``."""
    baseline, _, theory = path.removeprefix(f"{__package__}.").rpartition(".")
    if baseline not in BASELINES:
        raise InputError(
            f"the source model {path} is not {__package__}.<baseline>.<theory>, where the "
            f"baseline is one of {', '.join(BASELINES)}."
            + (f" {suggestion(baseline, BASELINES)}" if path.startswith("gr_plugins") else "")
        )
    return Model(baseline, theory)


def model_of(source_model: Any) -> Model:
    """The model behind a source model, which may also be given by name.

    Any other function is a baseline of the user's own, under GR.
    """
    if isinstance(source_model, str):
        return find_model(source_model)
    model = getattr(source_model, "model", source_model)
    if isinstance(model, Model):
        return model
    if not isfunction(source_model):
        raise InputError(f"{source_model!r} is no source model. Use one in {__package__}.")
    return Model(_STOCK.get(source_model, source_model), GR)


def module_hooks(baseline: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The ``__getattr__`` and ``__dir__`` by which a baseline's module serves every theory."""

    def getter(name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return Model(baseline, name).function
        except InputError as error:
            raise AttributeError(str(error)) from None

    return getter, theory_names
