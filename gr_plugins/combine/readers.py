"""Tables of samples, with what their files say about them, from each format that users bring."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from ..errors import InputError, blaming, suggestion
from ..files import existing, read_text
from ..results.deviation import Estimate
from ..results.stored import KEY, Hypothesis, hdf5_contents, stored_hypothesis
from ..tables import read_table
from . import names as spelling

type Keys = set[str] | None

MOST_ROWS = 50_000_000
_TABLE_ATTRIBUTE = re.compile("CLASS|VERSION|TITLE|NROWS|FIELD_.*")
_EVIDENCES = ("log_bayes_factor", "log_evidence_err", "log_noise_evidence")


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, Any]
    priors: Mapping[str, Any] = field(default_factory=dict)
    """As stored, or as objects."""
    against_noise: Estimate | None = None
    ln_noise_evidence: float | None = None
    ours: Hypothesis | None = None


def _number(value: Any) -> float | None:
    return (
        float(value) if isinstance(value, int | float | np.number) and np.isfinite(value) else None
    )


def bilby_table(columns: Any, priors: Any, scalars: Mapping[str, Any], record: Any) -> Table:
    value, error, noise = (_number(scalars.get(key)) for key in _EVIDENCES)
    evidence = None if value is None or error is None else Estimate(value, error)
    ours = stored_hypothesis(record, pd.DataFrame(), evidence) if record and evidence else None
    return Table(columns, priors or {}, evidence, noise or None, ours)


def read_samples(path: str | Path, table: str | None = None, only: Keys = None) -> Table:
    """`table` chooses among the analyses in a PESummary or catalogue file.

    Of our own results' many columns, those that are not in `only` may be left empty.
    """
    path = existing(path)
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if suffixes & {".pkl", ".pickle"}:
        raise InputError(f"{path}: opening a pickle can run code. Save the result as HDF5 or JSON.")
    hdf5 = h5py.is_hdf5(path) or bool(suffixes & {".hdf5", ".h5", ".hdf"})
    if not (hdf5 or ".json" in suffixes):
        return Table(read_table(path))
    text = None if hdf5 else read_text(path)
    with blaming(path):
        try:
            if text is not None:
                return _from_json(json.loads(text), table)
            with h5py.File(path) as file:
                return _from_hdf5(file, table, only)
        except InputError:
            raise
        except (OSError, KeyError, ValueError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(
                f"cannot read the samples ({str(error)[:100]}). The file may be unfinished or cut "
                "short. Give a whole bilby, PESummary or catalogue file."
            ) from None


def choose(names: list[str], wanted: str | None) -> str:
    if not names:
        raise InputError("there is no table of posterior samples in it. Give a result file.")
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is None:
        raise InputError(f"it holds the tables {', '.join(names)}. Choose one with --table.")
    spellings = {name.lower().removesuffix("_posterior"): name for name in names}
    spellings |= {name.lower(): name for name in names}
    if wanted not in names and wanted.lower() not in spellings:
        raise InputError(f"there is no table {wanted}. {suggestion(wanted, names)}")
    return wanted if wanted in names else spellings[wanted.lower()]


def _texts(values: Any) -> list[str]:
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values]


def _named_columns(names: Any, rows: Any) -> dict[str, Any]:
    return dict(zip(_texts(names), np.asarray(rows).T, strict=True))


def _arrays(item: Any) -> Any:
    """Undoes bilby's JSON encoding of arrays and tables."""
    if not isinstance(item, dict):
        return item
    if item.get("__array__"):
        return np.array(item["content"])
    content = item["content"] if item.get("__dataframe__") else item
    return {key: _arrays(value) for key, value in content.items()}


def _from_json(data: dict[str, Any], wanted: str | None) -> Table:
    if "posterior" in data:
        record = _arrays((data.get("meta_data") or {}).get(KEY))
        return bilby_table(_arrays(data["posterior"]), data.get("priors"), data, record)
    analyses = {k: v for k, v in data.items() if isinstance(v, dict) and "posterior_samples" in v}
    for label, samples in data.get("posterior_samples", {}).items():  # PESummary before 0.6
        analyses[label] = {"posterior_samples": samples}
    analysis = analyses[choose(list(analyses), wanted)]
    samples = analysis["posterior_samples"]
    rows = np.array(samples["samples"], object)
    priors = analysis.get("priors", {}).get("analytic", {})
    return Table(_named_columns(samples["parameter_names"], rows), priors)


def whole(dataset: Any) -> Any:
    if dataset.shape and dataset.shape[0] > MOST_ROWS:
        raise InputError(f"the limit is {MOST_ROWS:,} samples an event. Thin them.")
    return dataset[()]


def _tables(group: Any, *, follow_links: bool) -> dict[str, Any]:
    """By path. PESummary can keep each analysis in a linked file, which links to no others."""
    links: dict[str, Any] = {}
    group.visititems_links(links.__setitem__)
    nodes = {path: group[path] for path, link in links.items() if isinstance(link, h5py.HardLink)}
    for path, link in links.items():
        if follow_links and isinstance(link, h5py.ExternalLink):
            nodes[path] = linked = _linked(Path(group.file.filename).parent, link)
            inner = _tables(linked, follow_links=False) if isinstance(linked, h5py.Group) else {}
            nodes |= {f"{path}/{name}": node for name, node in inner.items()}
    return {
        path: node
        for path, node in nodes.items()
        if (isinstance(node, h5py.Dataset) and node.dtype.names and node.size > 1)
        or (isinstance(node, h5py.Group) and "parameter_names" in node)
    }


def _linked(folder: Path, link: Any) -> Any:
    """Only from beside the metafile: the link's own folder is that of the machine that wrote it."""
    path = folder / Path(link.filename).name
    if not h5py.is_hdf5(path):
        raise InputError(f"part of it is in the linked file {path.name}. Put that beside it.")
    return h5py.File(path)[link.path]


def sample_tables(file: Any) -> dict[str, Any]:
    """An open HDF5 file's posteriors, by the labels of their analyses."""
    tables = _tables(file, follow_links=True)
    # A metafile has other tables too, such as PSDs, and GWTC-1's files have samples of the prior.
    paths = [path for path in tables if "posterior_samples" in path] or [
        path for path in tables if not path.lower().endswith("prior")
    ]
    labels = {
        "/".join(part for part in path.split("/") if part != "posterior_samples") or path: path
        for path in paths
    }
    return {label: tables[path] for label, path in labels.items()}


def columns_of(node: Any) -> dict[str, Any]:
    """Those of one of the `sample_tables`."""
    if isinstance(node, h5py.Group):
        return _named_columns(node["parameter_names"][()], whole(node["samples"]))
    rows = whole(node)
    fixed = {  # LALInference keeps its fixed parameters as attributes
        name: np.broadcast_to(value, len(rows))
        for name, value in node.attrs.items()
        if _number(value) is not None and not _TABLE_ATTRIBUTE.fullmatch(name)
    }
    return fixed | {name: rows[name] for name in rows.dtype.names}


def _from_hdf5(file: Any, wanted: str | None, only: Keys) -> Table:
    root = file["data"] if "data/posterior" in file else file
    if isinstance(root.get("posterior"), h5py.Group):
        return _from_bilby_hdf5(root, only)
    tables = sample_tables(file)
    node = tables[choose(list(tables), wanted)]
    analytic = node.parent.get("priors/analytic")
    priors = hdf5_contents(analytic) if isinstance(analytic, h5py.Group) else {}
    return Table(columns_of(node), priors)


def _from_bilby_hdf5(root: Any, only: Keys) -> Table:
    posterior, priors = root["posterior"], root.get("priors")
    if "axis0" in posterior:  # bilby before 1.1 stored a pandas frame, and the rest as attributes
        columns: dict[str, Any] = {}
        for key in posterior:
            block = posterior[key]
            if key.endswith("_values") and block.dtype.kind in "fiu":
                columns |= _named_columns(posterior[key[:-6] + "items"][()], whole(block))
        return bilby_table(columns, priors and dict(priors.attrs), root.attrs, None)
    record = root.get(f"meta_data/{KEY}")
    needed = [n for n in posterior if not record or only is None or spelling.key(n) in only]
    columns = dict.fromkeys(posterior, ()) | {name: whole(posterior[name]) for name in needed}
    scalars = {key: root[key][()] for key in _EVIDENCES if key in root}
    stored = hdf5_contents(priors) if priors is not None else {}
    if isinstance(stored, bytes):
        stored = json.loads(stored) if stored.startswith(b"{") else {}
    return bilby_table(columns, stored, scalars, record and hdf5_contents(record))
