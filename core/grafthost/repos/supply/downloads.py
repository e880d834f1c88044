"""Fetches an archive that a dependency or the index names."""

import hashlib
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx

from grafthost.errors import Unavailable
from grafthost.repos.dependencies.needs import Unsatisfiable, shown
from grafthost.settings.packages import PackageSettings

MAX_BYTES = 2 << 30
PATIENCE_SECONDS = 60


def download(settings: PackageSettings, url: str, hashes: tuple[str, ...], folder: Path) -> Path:
    parts = urlsplit(url)
    name = re.sub(r"[^\w.+!-]", "_", unquote(parts.path).rpartition("/")[2])[-200:]
    file = folder / (name.lstrip(".") or "source")
    # An index's credentials go to its own server only.
    own = (each for each in settings.indexes if urlsplit(each.url)[:2] == parts[:2])
    auth = next(filter(None, (index.credentials() for index in own)), None)
    try:
        with (
            httpx.stream(
                "GET", url, auth=auth, follow_redirects=True, timeout=PATIENCE_SECONDS
            ) as answer,
            file.open("wb") as content,
        ):
            if not answer.is_success:
                raise Unavailable("index", f"{shown(url)} answered {answer.status_code}")
            for chunk in answer.iter_bytes():
                content.write(chunk)
                if content.tell() > MAX_BYTES:
                    raise Unsatisfiable(f"{name} is larger than the limit of {MAX_BYTES >> 30} GB")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Unavailable("index", shown(f"cannot download {url}: {error}")) from None
    in_url = re.findall(r"\b(md5|sha256|sha384|sha512)=(\w+)", parts.fragment)
    _verify(file, in_url or [each.split(":") for each in hashes])
    return file


def _verify(file: Path, expected: list[list[str]]) -> None:
    actual = {}
    for algorithm in {algorithm for algorithm, _ in expected} & hashlib.algorithms_guaranteed:
        with file.open("rb") as content:
            actual[algorithm] = hashlib.file_digest(content, algorithm).hexdigest()
    if expected and not any(
        actual.get(algorithm) == value.lower() for algorithm, value in expected
    ):
        raise Unsatisfiable(f"{file.name} does not have the hash that was recorded for it")
