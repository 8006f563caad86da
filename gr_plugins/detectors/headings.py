"""The detectors that a table's header names."""

import re

_SITES = {
    "H1": "h1|lho|hanford",
    "L1": "l1|llo|livingston",
    "V1": "v1|virgo",
    "K1": "k1|kagra",
    "A1": "a1|i1|india",
    "G1": "g1|geo|geo600",
    "CE": "ce",
    **{f"ET{n}": f"et|et{n}|e{n}" for n in (1, 2, 3)},
}


def detectors_in(heading: str) -> list[str]:
    words = re.findall(r"[a-z]+\d*", re.sub(r"psd|strain|a?ligo|adv(anced)?", " ", heading.lower()))
    return [name for name, site in _SITES.items() if {*site.split("|")} & {*words}]
