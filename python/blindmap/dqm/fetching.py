"""Fetching a run's histograms from CMS DIALS, through its own client, into a file that the monitor reads."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

from blindmap.dqm.readers.dials import COLUMNS
from blindmap.errors import InputError, MissingToolError, brief
from blindmap.files import atomic_path, cache_root, content_key
from blindmap.progress import log

PAUSES = (1, 4, 15)
"""Seconds before each new try at a page."""
CLIENT_ID, CLIENT_SECRET = "DIALS_CLIENT_ID", "DIALS_CLIENT_SECRET"
_PRODUCTION_HOST = "cmsdials-api.web.cern.ch"
_BUSY = (429, 500, 502, 503, 504)
_PAGES_A_LINE = 20


@dataclass(frozen=True, kw_only=True)
class DialsServer:
    """Where to ask. None is the client's own default, CERN's."""

    workspace: str = "hcal"
    url: str | None = None
    login_url: str | None = None
    login_client: str | None = None
    """The public application with which a person logs in."""
    audience: str | None = None
    """The DIALS application for which tokens are issued."""

    def __post_init__(self) -> None:
        # The client's defaults are production's, whose token must not go to another server.
        is_elsewhere = self.url and urlsplit(self.url).hostname != _PRODUCTION_HOST
        needed = {"audience": self.audience}
        if not os.environ.get(CLIENT_ID):
            needed["login-client"] = self.login_client
        if (
            is_elsewhere
            and not self.login_url
            and (lacking := [f"--{name}" for name in needed if not needed[name]])
        ):
            raise InputError(f"Another DIALS has a log-in of its own. Give its {' and '.join(lacking)}.")


def fetch_run(
    run: int, histograms: Sequence[str], out: Path, server: DialsServer, dataset: str | None = None
) -> int:
    """Write a run's histograms as Parquet, whole or not at all, and return how many lumisections it has."""
    if out.suffix != ".parquet":
        raise InputError(f"A fetched run is written as .parquet, unlike {out}.")
    try:
        import cmsdials  # noqa: F401
    except ImportError as error:
        raise MissingToolError("Fetching needs DIALS's client: pip install 'blindmap[dials]'.") from error
    from cmsdials.auth.exceptions import ImpossibleToRefreshTokenError
    from pydantic import ValidationError
    from requests import RequestException

    with atomic_path(out) as partial:
        try:
            dials = _connected(server)
            pages = chain.from_iterable(_histogram(dials, run, name, dataset) for name in histograms)
            return _write(pages, partial, run)
        except (RequestException, ValidationError, ImpossibleToRefreshTokenError) as error:
            refused = getattr(getattr(error, "response", None), "status_code", 0) in (401, 403)
            remedy = f" Check {CLIENT_ID}, {CLIENT_SECRET} and --workspace." if refused else ""
            raise InputError(
                f"DIALS did not give run {run}, so nothing was written: {brief(error)}.{remedy}"
            ) from error
        except Exception as error:
            # The client has no class of its own for this, and may log in again before any page.
            if type(error) is Exception and "device expired" in str(error):
                raise InputError(
                    "The log-in was not finished in time, so nothing was written. Try again."
                ) from error
            raise


def _connected(server: DialsServer) -> Any:
    from cmsdials import Dials
    from cmsdials.auth import client_credentials, device
    from cmsdials.auth.client import AuthClient

    login = AuthClient(keycloak_url=server.login_url, client_id=server.login_client, audience=server.audience)
    names = os.environ.get(CLIENT_ID), os.environ.get(CLIENT_SECRET)
    if all(names):
        credentials = client_credentials.Credentials(*names, login)
    elif any(names):
        raise InputError(f"Set both {CLIENT_ID} and {CLIENT_SECRET}, or neither to log in by browser.")
    else:
        # A token serves only the instance that it was issued for.
        (cache_root() / "dials").mkdir(0o700, parents=True, exist_ok=True)
        folder = cache_root() / "dials" / content_key(login.realm_url, login.client_id, login.audience)
        credentials = device.Credentials.from_creds_file(str(folder), login)
    return Dials(credentials, server.workspace, base_url=server.url)


def _histogram(dials: Any, run: int, name: str, dataset: str | None) -> Iterator[list[Any]]:
    """Its pages. DIALS keeps 2-D and 1-D histograms apart."""
    for client in (dials.h2d, dials.h1d):
        filters = client.filter_class(run_number=run, me=name, dataset=dataset)
        page = _page(client, filters)
        if not page.results:
            continue
        log.info("Fetching %s ...", name)
        tokens: set[str | None] = set()
        for done in count(1):
            yield page.results
            if page.next is None:
                return
            if (token := dict(page.next.query_params()).get("next_token")) in {None, *tokens}:
                raise InputError(f"DIALS's pages of {name} do not lead to an end, so nothing was written.")
            tokens.add(token)
            if not done % _PAGES_A_LINE:
                log.info("  %s pages", done)
            page = _page(client, filters.model_copy(update={"next_token": token}))
    raise InputError(f"DIALS has no {name} for run {run}. Check --histogram, --dataset and --workspace.")


def _page(client: Any, filters: Any) -> Any:
    """The client itself tries again only on its default host, and never after an error status."""
    from requests import RequestException

    for pause in PAUSES:
        try:
            return client.list(filters)
        except RequestException as error:
            if error.response is not None and error.response.status_code not in _BUSY:
                raise
            log.warning("%s. Trying again in %s s.", brief(error), pause)
            time.sleep(pause)
    return client.list(filters)


def _write(pages: Iterator[list[Any]], path: Path, run: int) -> int:
    schema = pa.schema(
        zip(COLUMNS, (pa.int64(), pa.int64(), pa.string(), pa.list_(pa.list_(pa.float32()))), strict=True)
    )
    datasets, lumisections = set(), set()
    with pq.ParquetWriter(path, schema) as writer:
        for page in pages:
            datasets |= {row.dataset for row in page}
            if len(datasets) > 1:
                raise InputError(
                    f"Run {run} is in several datasets. Choose one with --dataset: {sorted(datasets)}."
                )
            lumisections |= {row.ls_number for row in page}
            rows = [
                (r.run_number, r.ls_number, r.me, r.data if hasattr(r, "y_bin") else [r.data]) for r in page
            ]
            writer.write_table(
                pa.Table.from_pylist([dict(zip(COLUMNS, row, strict=True)) for row in rows], schema)
            )
    return len(lumisections)
