"""`dqm fetch` through the real client, against a local stand-in for DIALS and its login."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest

from blindmap.dqm import fetching
from blindmap.dqm.readers import Layout, open_run
from blindmap.errors import InputError
from monitor.sensors import dqm_json, refusal

pytest.importorskip("cmsdials", reason="the extra `dials` is not installed")
MAPS = np.arange(5 * 3 * 4).reshape(5, 3, 4)
FACTS = dict.fromkeys(("dataset_id", "file_id", "me_id", "entries", "x_min", "x_max", "x_bin"), 1)


class StandIn(BaseHTTPRequestHandler):
    """Pages of two rows, joined by `next_token`. `server.mishaps` holds what befalls the second page."""

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.server.forms.append(form)
        if self.path.endswith("/auth/device"):
            return self.answer(200, {"device_code": "x", "verification_uri_complete": "x", "expires_in": 0})
        known = self.path.endswith("/api-access/token") and form["client_secret"] == "right"
        return self.answer(
            200 if known else 401, {"access_token": "t", "expires_in": 900, "token_type": "Bearer"}
        )

    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        first, flat = int(query.get("next_token", 0)), url.path.endswith("/th1/")
        mishap = self.server.mishaps.pop(0) if first == 2 and self.server.mishaps else None
        if (self.headers["Authorization"], self.headers["Workspace"]) != ("Bearer t", "hcal"):
            mishap = 403
        if isinstance(mishap, int):
            return self.answer(mishap, {"detail": "no"})
        rows = [
            FACTS
            | {"dataset": "b" if mishap == "other dataset" else "a", "me": query["me"], "run_number": 7}
            | {"ls_number": ls, "data": (bins[0] if flat else bins).tolist()}
            | ({} if flat else {"y_min": 0, "y_max": 1, "y_bin": 3})
            for ls, bins in enumerate(MAPS, 1)
            if (query["run_number"], query["me"]) == ("7", "Line" if flat else "Map")
        ]
        token = first if mishap == "circle" else first + 2
        following = f"{self.server.url}{url.path}?next_token={token}" if token < len(rows) else None
        page = {"next": following, "previous": None, "results": rows[first : first + 2]}
        return self.answer(200, {"results": [{}]} if mishap == "nonsense" else page)

    def answer(self, status, document):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    for name, value in ((fetching.CLIENT_ID, "me"), (fetching.CLIENT_SECRET, "right"), ("no_proxy", "*")):
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(fetching, "PAUSES", (0, 0))
    with HTTPServer(("127.0.0.1", 0), StandIn) as running:
        running.mishaps, running.forms, running.url = [], [], f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.shutdown()


def fetch(server, histogram="Map"):
    return (
        "fetch",
        7,
        "--histogram",
        histogram,
        "--out",
        "7.parquet",
        "--url",
        server.url,
        "--login-url",
        server.url,
    )


@pytest.mark.parametrize(("name", "bins"), [("Map", MAPS.swapaxes(1, 2)), ("Line", MAPS[:, 0, :, None])])
def test_every_page_arrives_through_a_busy_server(server, capsys, name, bins):
    server.mishaps = [503, 429]
    assert dqm_json(capsys, *fetch(server, name))["lumisections"] == 5
    with open_run(Path("7.parquet"), Layout(all_cells=True)) as recording:
        run = recording.take(slice(None))
    assert np.array_equal(run.detector.to_maps(run.counts)[..., 0], bins) and run.number == 7
    assert not server.mishaps


@pytest.mark.parametrize(
    ("mishaps", "message"),
    [
        ([500] * 3, "500 Server Error"),
        ([403], "Check DIALS_CLIENT_ID"),
        (["circle"], "do not lead to an end"),
        (["nonsense"], "validation error"),
        (["other dataset"], "--dataset"),
    ],
)
def test_a_failure_midway_writes_nothing(server, capsys, mishaps, message):
    server.mishaps = list(mishaps)
    assert message in refusal(capsys, *fetch(server))
    assert not list(Path().iterdir())


def test_an_absent_histogram_and_a_wrong_secret(server, capsys, monkeypatch):
    assert "has no Other for run 7" in refusal(capsys, *fetch(server, "Other"))
    monkeypatch.setenv(fetching.CLIENT_SECRET, "wrong")
    assert "Check DIALS_CLIENT_ID" in refusal(capsys, *fetch(server))


def test_another_instance_gets_a_token_of_its_own(server, capsys):
    with pytest.raises(InputError, match="--audience"):
        fetching.DialsServer(url=server.url)
    dqm_json(capsys, *fetch(server), "--audience", "dev")
    assert {form["audience"] for form in server.forms} == {"dev"}


def test_a_log_in_that_times_out_is_no_traceback(server, capsys, monkeypatch):
    for name in (fetching.CLIENT_ID, fetching.CLIENT_SECRET):
        monkeypatch.delenv(name)
    assert "not finished in time" in refusal(capsys, *fetch(server), "--login-client", "dev-public")
    assert server.forms[0]["client_id"] == "dev-public"
