"""What made a stored result, and whether today's campaign would make the same one.

An event's stamp covers its settings, priors and input files. Its signatures cover the code: what
each theory does, and the version of each package. Results and `rows.json` hold both, from format 2.
"""

from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from bilby.gw.cosmology import set_cosmology

from ...errors import InputError
from ...results.stored import versions
from ...theories import Theory, get_theory
from ...theories.registry import GROUP
from ...theories.signature import signature
from ..stage import keeping_cosmology
from .settings import Lines
from .sources import Source

FORMAT_VERSION = 2
_PACKAGE = "the package "  # no theory's name starts so
_PACKAGES = ("gr-plugins", "lalsimulation", "bilby", "bilby_pipe")
# Format 1 stored no signatures. These are of the theories of 0.1.0, the release that wrote it.
FORMAT_1_SIGNATURES = {
    "dalpha_2": "eece01f4e241eaea",
    "dalpha_3": "189513d6db63041a",
    "dalpha_4": "3eae809997ac3d65",
    "dalpha_5": "c69480a6a7ef11f4",
    "db_1": "19974874c6de61be",
    "db_2": "65ef016113df3325",
    "db_3": "3761dab948ed2557",
    "db_4": "e08f1f94e3f9a11c",
    "dbeta_2": "7252ce9bbc9bc21e",
    "dbeta_3": "65ad67837c5f428e",
    "dc_1": "0b3ed15d90b73378",
    "dc_2": "552658d44b274ffc",
    "dc_4": "7a7c0c8bbff27a8c",
    "dc_l": "69ac8e78d7a520fd",
    "dchi_0": "0c3956d47c3477ee",
    "dchi_1": "8b83e4ed98344165",
    "dchi_2": "babef7a500d7f58a",
    "dchi_2_full_band": "526ca1d609ed85c4",
    "dchi_3": "35d4c757afc7e659",
    "dchi_4": "693e98a93c96bf68",
    "dchi_5l": "2400b768da69aba4",
    "dchi_6": "b9696adb6957f8c9",
    "dchi_6l": "0af6df2f10621233",
    "dchi_7": "e8594bd09fba1e3e",
    "dchi_minus1": "0e063728fdcc6af7",
    "dchi_minus2": "7fbafd6062e4cf97",
    "gauss_bonnet": "8ac16c70c56effed",
    "general_relativity": "a4a83d9b35118bba",
    "massive_graviton": "5b4695e2390c64a8",
    "modified_dispersion": "4417395659660899",
    "ppe": "904dac6f8127272d",
    "varying_g": "74cb7dc607c86948",
}


def plain_signature(theory: Theory) -> str:
    """In one cosmology, whichever the caller has set. The event's own is in its stamp."""
    with keeping_cosmology():
        set_cosmology("Planck15")
        try:
            return signature(theory)
        except Exception as error:  # a plugin's code can fail in any way
            raise InputError(
                f"the parameters of {theory.name} cannot be read ({error!r}). Make each a "
                "Parameter whose default prior is a bilby prior that depends on no other."
            ) from None


@cache
def _plugins() -> dict[str, Lines]:
    """For each theory, the version of the package that registers it."""
    found = entry_points(group=GROUP)
    return {e.name: {f"{_PACKAGE}{e.dist.name}": e.dist.version} for e in found if e.dist}


def _packages(theories: Iterable[str]) -> Lines:
    packages = {k: v for name in theories for k, v in _plugins().get(name, {}).items()}
    return packages | {f"{_PACKAGE}{name}": versions()[name] for name in _PACKAGES}


_installed = cache(plain_signature)


def signatures_of(
    hypotheses: list[str], injected: str, source: Source | None, sign: Callable[[Theory], str]
) -> dict[str, Lines]:
    """For each hypothesis, the signatures of the code that decides its result, by name."""
    parts = {name: get_theory(name).parts for name in hypotheses}
    analysed = {part for some in parts.values() for part in some}
    # An analysed theory is checked to be GR at its null values, so those inject nothing of it.
    in_data = [
        part
        for part in get_theory(injected).parts
        if source and part.parameters and (part not in analysed or _deviates(source, part))
    ]
    signed = {name: {p.name: sign(p) for p in (*some, *in_data)} for name, some in parts.items()}
    return {name: theories | _packages(theories) for name, theories in signed.items()}


def _deviates(source: Source, theory: Theory) -> bool:
    drawn = source.population.priors if source.population else {}
    return any(
        p.name in drawn or source.given.get(p.name, p.null) != p.null for p in theory.parameters
    )


def changed_code(stored: dict[str, Any], wanted: Lines, keeps_format_1: bool) -> list[str]:
    """Those of `wanted` that did not make this record or summary, or cannot be shown to have."""
    assumed = FORMAT_1_SIGNATURES | (_packages(()) if keeps_format_1 else {})
    known = stored.get("signatures", assumed)
    return [name for name, value in wanted.items() if known.get(name) != value]


def check_installed(wanted: Lines) -> None:
    """A worker may have another copy of a package, or have imported a plugin before an edit."""
    theories = [name for name in wanted if not name.startswith(_PACKAGE)]
    here = {name: _installed(get_theory(name)) for name in theories} | _packages(theories)
    for name in (name for name, value in wanted.items() if here.get(name) != value):
        raise InputError(
            f"the worker and the command have different code for {name}. "
            "Install the same on both, and start both again."
        )


def versions_text(versions: Lines) -> str:
    """Of the packages that make the data, the waveforms and the samples."""
    return ", ".join(f"{name} {versions[name]}" for name in _PACKAGES)
