"""What is known of events with no network: the times in their names, and gwresults' lists."""

import re
from collections.abc import Iterable
from datetime import datetime

from ..errors import InputError
from .listing import Listing

# The events that were published under a date alone. Times from GWOSC (gwosc.org, CC BY 4.0).
_GWTC_1 = {
    "GW150914": 1126259462.4,
    "GW151012": 1128678900.4,
    "GW151226": 1135136350.6,
    "GW170104": 1167559936.6,
    "GW170608": 1180922494.5,
    "GW170729": 1185389807.3,
    "GW170809": 1186302519.8,
    "GW170814": 1186741861.5,
    "GW170817": 1187008882.4,
    "GW170818": 1187058327.1,
    "GW170823": 1187529256.5,
}
_DATE_ONLY = _GWTC_1 | {
    "GW190412": 1239082262.2,
    "GW190425": 1240215503.0,
    "GW190521": 1242442967.4,
    "GW190814": 1249852257.0,
}
_MARGINAL = "GW200105_162426"
"""It has a posterior release, but is not among GWTC-3's confident events."""


def timed_by_name(name: str) -> Listing | None:
    """The event, if its name in capitals is enough to give its time."""
    import lal  # not astropy, which may download a table of leap seconds

    if name in _DATE_ONLY:
        return Listing(name, _DATE_ONLY[name])
    if not re.fullmatch(r"GW\d{6}_\d{6}", name):
        return None
    try:
        second = lal.UTCToGPS(datetime.strptime(name, "GW%y%m%d_%H%M%S").timetuple())
    except ValueError, RuntimeError:
        return None
    return Listing(name, second + 0.5, time_error=0.7)  # a name drops the fraction of its second


def known_releases() -> dict[str, list[Listing]]:
    """The confident events that have a posterior release, by catalogue."""
    from gwresults.registry import load_registry

    releases = {"GWTC-1": [Listing(name, gps) for name, gps in _GWTC_1.items()]}
    for name, entry in load_registry().items():
        short = abs(_DATE_ONLY.get(name[:8], 0) - entry["gps_time"]) < 1
        if name != _MARGINAL and (listing := timed_by_name(name[:8] if short else name)):
            releases.setdefault(entry["catalogue"], []).append(listing)
    return releases


def completed(date: str, names: Iterable[str]) -> str | None:
    """The one full name that begins with this date, as GW230529_181500 does with GW230529."""
    found = sorted({name for name in names if name.upper().startswith(f"{date}_")})
    if len(found) > 1:
        raise InputError(f"{date} is the date of {' and '.join(found)}. Name one in full.")
    return found[0] if found else None
