"""A stand-in for GWOSC's API v2 on loopback, in the form that the `gwosc` client reads.

    with GwoscServer() as server:  # sets GR_PLUGINS_GWOSC while it is open
        files = [write_strain(folder, "H1", start, values, rate)]  # or GWOSC's own files
        server.add_event("GW150914", 1126259462.4, files, chirp_mass=30.7, far=1e-7)
        server.add_run("O1", files)  # bulk data, which are found by time
        ...
        assert not server.downloads

A file's detector and times are read from it. It is offered at both 4 and 16 kHz, whatever its true
rate, so that tests can use small ones. Lists come two entries to a page.
"""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch
from urllib.parse import parse_qsl, urlencode, urlsplit

import h5py

PAGE = 2


def write_strain(folder, detector, start, values, rate):
    """Writes a file in the layout of GWOSC's, and returns its path."""
    name = f"{detector[0]}-{detector}_GWOSC-{start:.0f}-{len(values) // rate}.hdf5"
    with h5py.File(path := Path(folder) / name, "w") as file:
        file["meta/Detector"] = detector
        file["strain/Strain"] = values
        file["strain/Strain"].attrs.update(
            Xstart=start, Xspacing=1 / rate, Xunits="second", Yunits=""
        )
    return path


class GwoscServer:
    """`requests` holds the path and query of each request, and `downloads` those for files.

    To make it misbehave, add to these lists. Each entry serves once.

    - `replies`: a (status, body) to send in place of the next answer of the API.
    - `file_replies`: the same, for the next file.
    - `cuts`: the number of bytes after which the next file's connection closes.

    With `ranges` false it cannot resume, and with `lengths` false it sends no Content-Length.
    """

    def __init__(self):
        self.requests, self.downloads, self.bytes_sent = [], [], 0
        self.replies, self.file_replies, self.cuts = [], [], []
        self.ranges = self.lengths = True
        self.events, self.runs, self.strain, self.files = [], [], {}, {}

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.gwosc = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        self._environment = patch.dict(os.environ, GR_PLUGINS_GWOSC=self.url)
        self._environment.start()
        return self

    def __exit__(self, *_):
        self._environment.stop()
        self._http.shutdown()
        self._http.server_close()

    def add_event(self, name, gps, files=(), version=1, catalogue="GWTC-1-confident", **best):
        """`best` holds parameters under GWOSC's names, such as chirp_mass, redshift and far."""
        short = f"{name}-v{version}"
        self.strain[short] = self._offer(short, files)
        self.events.append(
            {"name": name, "shortName": short, "gps": gps, "version": version}
            | {"catalog": catalogue, "detectors": [f["detector"] for f in self.strain[short]]}
            | {"default_parameters": [{"name": k, "best": v} for k, v in best.items()]}
        )

    def add_run(self, name, files):
        offered = self.strain[name] = self._offer(name, files)
        start = min(file["gps_start"] for file in offered)
        end = max(file["gps_start"] + file["duration"] for file in offered)
        self.runs.append({"name": name, "gps_start": start, "gps_end": end})

    def _offer(self, release, paths):
        entries = []
        for path in paths:
            with h5py.File(path) as file:
                strain, detector = file["strain/Strain"], file["meta/Detector"][()].decode()
                start = int(strain.attrs["Xstart"])
                duration = round(len(strain) * strain.attrs["Xspacing"])
            where = f"/files/{release}/{detector[0]}-{detector}_GWOSC-{start}-{duration}.hdf5"
            self.files[where] = Path(path)
            entries.append(
                {"detector": detector, "gps_start": start, "duration": duration}
                | {"download_url": self.url + where}
            )
        return entries

    def _results(self, path, query):
        match path.removeprefix("/api/v2/").split("/"):
            case ["catalogs"]:
                names = dict.fromkeys(event["catalog"] for event in self.events)
                return [{"name": name} for name in ["GWTC", *names]]
            case ["runs"]:
                return self.runs
            case ["event-versions"]:
                return self._events(query)
            case ["event-versions", name, "strain-files"] if name in self.strain:
                return self._files(name, query)
            case ["runs", name, "strain-files"] if name in self.strain:
                return [
                    {key: file[key] for key in ("detector", "gps_start")}
                    | {"hdf5_url": file["download_url"]}
                    for file in self._files(name, query)
                    if file["gps_start"] <= int(query["stop"])
                    and int(query["start"]) < file["gps_start"] + file["duration"]
                ]
        return None

    def _files(self, name, query):
        return [f for f in self.strain[name] if query.get("detector") in (None, f["detector"])]

    def _events(self, query):
        hidden = None if query.get("include-default-parameters") else "default_parameters"
        first, last = float(query.get("min-gps-time", 0)), float(query.get("max-gps-time", "inf"))
        return [
            {key: value for key, value in event.items() if key != hidden}
            for event in self.events
            if query.get("name-contains", "") in event["name"]
            and event["catalog"] in query.get("release", event["catalog"]).split(",")
            and first <= event["gps"] <= last
        ]

    def answer(self, path, query):
        if self.replies:
            return self.replies.pop(0)
        if (results := self._results(path, query)) is None:
            return 404, b'{"detail": "Not found."}'
        page, pages = int(query.get("page", 1)), max(-(-len(results) // PAGE), 1)
        following = f"{self.url}{path}?{urlencode(query | {'page': page + 1})}"
        body = {
            "results": results[(page - 1) * PAGE : page * PAGE],
            "results_count": len(results),
            "num_pages": pages,
            "next": following if page < pages else None,
        }
        return 200, json.dumps(body).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        gwosc, url = self.server.gwosc, urlsplit(self.path)
        gwosc.requests.append(self.path)
        if url.path not in gwosc.files:
            self._send(*gwosc.answer(url.path, dict(parse_qsl(url.query))))
            return
        gwosc.downloads.append(self.path)
        if gwosc.file_replies:
            self._send(*gwosc.file_replies.pop(0))
        else:
            self._send_file(gwosc, gwosc.files[url.path].read_bytes())

    def _send_file(self, gwosc, body):
        status, headers = 200, {"ETag": f'"{hashlib.sha256(body).hexdigest()}"'}
        if gwosc.ranges and self.headers["Range"] and self.headers["If-Range"] == headers["ETag"]:
            first = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            headers["Content-Range"] = f"bytes {first}-{len(body) - 1}/{len(body)}"
            status, body = 206 if first < len(body) else 416, body[first:]
        if gwosc.lengths:
            headers["Content-Length"] = len(body)
        body = body[: gwosc.cuts.pop(0)] if gwosc.cuts else body
        gwosc.bytes_sent += len(body)
        self._send(status, body, headers)

    def _send(self, status, body, headers=None):
        self.send_response(status)
        for key, value in (headers or {"Content-Length": len(body), "Retry-After": 0}).items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
