"""Downloads that end with the whole, verified file or with nothing."""

import hashlib
import http.client
import queue
import threading
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from filelock import FileLock
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from mlplab.terminal import say

# For a first answer. It is short, so that a machine with no network hears of it soon, and it
# doubles with each try. A host that has once answered gets STALL_SECONDS for each further step.
CONNECT_SECONDS = 4
STALL_SECONDS = 30
TRIES = 3


class DownloadError(OSError):
    pass


def download(urls: Sequence[str], path: Path, md5: str) -> None:
    """Fetch `path` from the first URL that works, unless another process just has."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    problems = []
    with FileLock(path.with_name(".lock")):
        if path.exists():
            return
        for url in urls:
            try:
                if (found := _fetch_patiently(url, partial, label=path.name)) != md5:
                    raise DownloadError(f"its checksum is {found}, not {md5}")
                partial.replace(path)
                return
            except (OSError, http.client.HTTPException) as error:
                problems.append(f"{url}: {error}")
            finally:
                partial.unlink(missing_ok=True)
    raise DownloadError("; ".join(problems))


def _fetch_patiently(url: str, path: Path, label: str) -> str:
    for attempt in range(TRIES - 1):
        try:
            return _fetch(url, path, label, CONNECT_SECONDS * 2**attempt)
        except OSError as error:
            if not _may_pass(error):
                raise
            say(f"Downloading {label} failed ({error}). Trying again.", stderr=True)
    return _fetch(url, path, label, CONNECT_SECONDS * 2 ** (TRIES - 1))


def _may_pass(error: OSError) -> bool:
    if isinstance(error, HTTPError):
        return error.code == 429 or error.code >= 500
    return isinstance(getattr(error, "reason", error), TimeoutError | ConnectionResetError)


def _fetch(url: str, path: Path, label: str, patience: float) -> str:
    """Write the URL's bytes to `path` and return their MD5."""
    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(), DownloadColumn(), TimeRemainingColumn()
    digest = hashlib.md5(usedforsecurity=False)
    with (
        _open(url, patience) as response,
        path.open("wb") as file,
        Progress(*columns, console=console) as bar,
    ):
        task = bar.add_task(f"Downloading {label}", total=response.length)
        while chunk := response.read(1 << 16):
            file.write(chunk)
            digest.update(chunk)
            bar.advance(task, len(chunk))
        if response.length:
            raise ConnectionResetError(f"it ended {response.length:,} bytes early")
    return digest.hexdigest()


def _open(url: str, patience: float) -> http.client.HTTPResponse:
    # On a thread, because urlopen's time-out covers neither DNS nor a host's many addresses.
    answers: queue.Queue[http.client.HTTPResponse | Exception | None] = queue.Queue()

    class Redirects(urllib.request.HTTPRedirectHandler):
        def redirect_request(self, *arguments: Any) -> urllib.request.Request | None:
            answers.put(None)
            return super().redirect_request(*arguments)

    def connect() -> None:
        try:
            answers.put(urllib.request.build_opener(Redirects).open(url, timeout=STALL_SECONDS))
        except Exception as error:
            answers.put(error)

    threading.Thread(target=connect, daemon=True).start()
    try:
        while (answer := answers.get(timeout=patience)) is None:
            patience = STALL_SECONDS
    except queue.Empty:
        raise TimeoutError(f"no answer in {patience} s") from None
    if isinstance(answer, Exception):
        raise answer
    return answer
