"""Asking GWOSC through its own client, and saying why that failed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import InputError
from .listing import Listing

type Row = dict[str, Any]

_PAGE_SIZE = 100


def address() -> str:
    from gwosc.api import DEFAULT_URL

    return (os.environ.get("GR_PLUGINS_GWOSC") or DEFAULT_URL).rstrip("/")


def ask(query: str, **arguments: Any) -> list[Row]:
    """Every page of the client's ``fetch_<query>``. The client retries a busy service."""
    from gwosc.api import v2

    v2.JSON_CACHE.clear()  # or an empty reply would stand until the process ends
    with naming_failures(f"cannot get {query.replace('_', ' ')} from GWOSC"), expecting_its_form():
        fetch = getattr(v2, f"fetch_{query}")
        return list(fetch(host=address(), pagesize=_PAGE_SIZE, **arguments))


def event_rows(**filters: Any) -> list[Row]:
    return ask("event_versions", select={"include-default-parameters": "true"}, **filters)


def listing_of(row: Row) -> Listing:
    best = {entry["name"]: entry.get("best") for entry in row.get("default_parameters") or ()}
    mass = best.get("chirp_mass")
    if not mass and best.get("chirp_mass_source"):
        mass = best["chirp_mass_source"] * (1 + (best.get("redshift") or 0))
    return Listing(
        row["name"],
        float(row["gps"]),
        chirp_mass=mass,
        far=best.get("far"),
        version=row["shortName"],
    )


@contextmanager
def expecting_its_form() -> Iterator[None]:
    """For code that reads the service's replies."""
    from requests import JSONDecodeError

    try:
        yield
    except JSONDecodeError, KeyError, TypeError:
        raise InputError(
            f"the reply from {address()} is empty, or is not in the form of GWOSC's API. "
            "Check for a proxy or a login page, or try again later."
        ) from None


@contextmanager
def naming_failures(what: str) -> Iterator[None]:
    from requests import RequestException
    from tenacity import RetryError

    try:
        yield
    except RetryError as error:
        last = error.last_attempt
        raise InputError(f"{what}: {_cause(last.exception() or last.result())}") from None
    except RequestException as error:
        raise InputError(f"{what}: {_cause(error)}") from None


def _cause(failure: Any) -> str:
    """`failure` is one of requests' errors, or a response with a bad status."""
    from gwosc.api.v2 import TRANSIENT_ERROR_CODES
    from requests import Response, exceptions

    match failure:
        case exceptions.HTTPError():
            return _cause(failure.response)
        case Response(status_code=status) if status in TRANSIENT_ERROR_CODES:
            return f"the service is down or busy (HTTP {status}). Try again later."
        case Response(status_code=status):
            return f"HTTP {status} for {failure.url}. Check that address, and any proxy."
        case exceptions.SSLError():
            return (
                f"there is no secure connection to {address()}. Check the clock, or name your "
                "network's certificates in REQUESTS_CA_BUNDLE."
            )
        case exceptions.Timeout():
            return f"{address()} did not answer in time. Check the network, or try again later."
        case exceptions.ChunkedEncodingError():
            return "the connection was cut off. Run again to go on from there."
        case exceptions.ConnectionError():
            return (
                f"there is no connection to {address()}. Check the network, or run once where "
                "there is one and copy the cache (GR_PLUGINS_CACHE)."
            )
    return f"{str(failure).rstrip('.')}. Check the address in GR_PLUGINS_GWOSC."
