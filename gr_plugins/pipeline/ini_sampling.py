"""The likelihood and sampler that an ini file asks for."""

import copy
import inspect
from functools import cache
from typing import Any

from bilby import Likelihood
from bilby_pipe.utils import SAMPLER_SETTINGS

from ..errors import suggestion
from ..sources import Model
from .hypothesis import Method
from .ini import Ini
from .keys import BILBY_LIKELIHOODS, spelt
from .stage import imported


def slow_notice(ini: Ini) -> str | None:
    chosen = {"likelihood_type": ini.bilbys_likelihood, "sampler": ini.bilbys_sampler}
    lines = [f"{spelt({key})} = {getattr(ini.args, key)}" for key, on in chosen.items() if on]
    if not lines:
        return None
    return (
        f"This run will be far slower than the fast path, because of {' and '.join(lines)}. "
        f"Use --fast, or remove {'those lines' if len(lines) > 1 else 'that line'}."
    )


@cache
def _dynesty_settings() -> frozenset[str]:
    """With those that bilby has dropped, which earlier ini files hold."""
    from bilby.core.sampler.dynesty import Dynesty

    named = inspect.signature(Dynesty.__init__).parameters
    defaults = Dynesty.default_kwargs.fget(object.__new__(Dynesty))
    spellings = (*Dynesty.npoints_equiv_kwargs, *Dynesty.walks_equiv_kwargs)
    return frozenset((*named, *defaults, *spellings, *Dynesty.npool_equiv_kwargs, "verbose"))


def _sampler_settings(ini: Ini, sampler: str | None) -> dict[str, Any]:
    presets = {name.lower(): preset for name, preset in SAMPLER_SETTINGS.items()}
    base = {"dynesty": "dynestydefault", "bilby_mcmc": "bilbymcmcdefault"}.get(sampler or "", "")
    settings = dict(presets.get(base, {}))
    name = ini.args.sampler_kwargs.lower()
    if "sampler_kwargs" in ini.changed and name != "default":
        settings |= presets.get(name) or ini.dictionary("sampler_kwargs") or {}
    if ini.bilbys_sampler or settings.keys() <= {"samples", "seed", "sampling_seed"}:
        return settings
    # They were written for bilby_pipe's default sampler. nautilus has live points too.
    shared = {"seed", "sampling_seed", *(("nlive", "n_live") if ini.bilbys_likelihood else ())}
    if idle := [key for key in settings if key in _dynesty_settings() - shared]:
        ini.notes.append(f"only dynesty acts on {', '.join(idle)} in sampler-kwargs.")
    return {key: value for key, value in settings.items() if key not in idle}


def method_in(ini: Ini) -> tuple[Method, int | None]:
    """How to sample, and the ini's seed for it."""
    args = ini.args
    if ini.bilbys_likelihood and args.likelihood_type not in (*BILBY_LIKELIHOODS, "zero"):
        if "." not in args.likelihood_type:
            advice = suggestion(args.likelihood_type, BILBY_LIKELIHOODS).rstrip(".")
            ini.refuse("likelihood_type", f"bilby has no {args.likelihood_type}. {advice}")
        imported(ini, "likelihood_type", Likelihood)
    sampler = args.sampler.lower() if "sampler" in ini.named else None
    settings = _sampler_settings(ini, sampler)
    seeds = [settings.pop(key) for key in ("seed", "sampling_seed") if key in settings]
    asked = {
        name for name in ("phase", "time", "distance") if getattr(args, f"{name}_marginalization")
    }
    if "phase_marginalization" not in ini.named:
        asked.add("phase")
    method = Method(sampler, settings, ini.bilbys_likelihood, frozenset(asked))
    return method, next((seed for seed in seeds if seed != "None"), args.sampling_seed)


def bilby_likelihood(
    ini: Ini, stage: Any, model: Model, priors: Any, flags: dict[str, bool]
) -> tuple[Any, Any]:
    """The likelihood that bilby_pipe would build with these flags, and the priors to sample."""
    chosen = copy.copy(stage)
    chosen.model, chosen.priors = model, priors
    if ini.bilbys_likelihood:
        chosen.likelihood_type = ini.args.likelihood_type
    vars(chosen).update(flags)
    return chosen.likelihood, chosen.search_priors
