"""Downloads that end with the whole, verified file or with nothing."""

import hashlib
import http.client
import queue
import threading
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

CONNECT_SECONDS = 4  # short, so that a machine with no network hears of it at once
STALL_SECONDS = 30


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
                if (found := _fetch(url, partial, label=path.name)) != md5:
                    raise DownloadError(f"its checksum is {found}, not {md5}")
                partial.replace(path)
                return
            except (OSError, http.client.HTTPException) as error:
                problems.append(f"{url}: {error}")
            finally:
                partial.unlink(missing_ok=True)
    raise DownloadError("; ".join(problems))


def _fetch(url: str, path: Path, label: str) -> str:
    """Write the URL's bytes to `path` and return their MD5."""
    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(), DownloadColumn(), TimeRemainingColumn()
    digest = hashlib.md5(usedforsecurity=False)
    with (
        _open(url) as response,
        path.open("wb") as file,
        Progress(*columns, console=console) as bar,
    ):
        task = bar.add_task(f"Downloading {label}", total=response.length)
        while chunk := response.read(1 << 16):
            file.write(chunk)
            digest.update(chunk)
            bar.advance(task, len(chunk))
    return digest.hexdigest()


def _open(url: str) -> http.client.HTTPResponse:
    # On a thread, because urlopen's time-out covers neither DNS nor a host's many addresses.
    answers: queue.Queue[http.client.HTTPResponse | Exception] = queue.Queue()

    def connect() -> None:
        try:
            answers.put(urllib.request.urlopen(url, timeout=STALL_SECONDS))
        except Exception as error:
            answers.put(error)

    threading.Thread(target=connect, daemon=True).start()
    try:
        answer = answers.get(timeout=CONNECT_SECONDS)
    except queue.Empty:
        raise TimeoutError(f"no answer in {CONNECT_SECONDS} s") from None
    if isinstance(answer, Exception):
        raise answer
    return answer
