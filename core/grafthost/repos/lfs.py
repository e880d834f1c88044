"""Git LFS: which files are pointers, and how to get what they point at."""

import codecs
import re
import stat
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from typing import NamedTuple, TypeVar

import pydantic_core
from dulwich.ignore import IgnoreFilter
from dulwich.object_store import BaseObjectStore
from dulwich.objects import TreeEntry
from pydantic import BaseModel, ValidationError

from grafthost.errors import Unavailable
from grafthost.repos.transports.web import ONLY_IF_SHARED, Reply, Web

BATCH = 100
MAX_POINTER_BYTES = 1024
MEDIA_TYPE = "application/vnd.git-lfs+json"
_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*"
)
_ATTRIBUTES = re.compile(rb'\s*(?:"([^"]+)"|([^#\s]\S*))(.*)')
Model = TypeVar("Model", bound=BaseModel)


class Pointer(NamedTuple):
    oid: str
    size: int


class Link(BaseModel):
    href: str
    header: dict[str, str] | None = None


class _Offer(BaseModel):
    oid: str
    actions: dict[str, Link] | None = None


class _Offers(BaseModel):
    objects: list[_Offer]


def pointers(objects: BaseObjectStore, files: Sequence[TreeEntry]) -> dict[bytes, Pointer]:
    """The files that `.gitattributes` hands to LFS, and that are in fact pointers."""
    regular = [file for file in files if stat.S_ISREG(file.mode)]
    rules = [
        (file.path.removesuffix(b".gitattributes"), _rules(text))
        for file in sorted(regular, key=lambda file: -len(file.path))
        if file.path.rpartition(b"/")[2] == b".gitattributes"
        and b"filter" in (text := objects[file.sha].as_raw_string())
    ]
    found = {}
    for path, _, sha in regular if rules else ():
        verdicts = (each.is_ignored(path[len(at) :]) for at, each in rules if path.startswith(at))
        if next((verdict for verdict in verdicts if verdict is not None), False):
            text = objects[sha].as_raw_string()
            if len(text) < MAX_POINTER_BYTES and (match := _POINTER.fullmatch(text)):
                found[path] = Pointer(match[1].decode(), int(match[2]))
    return found


def download(web: Web, endpoint: Link, wanted: Sequence[Pointer]) -> Iterator[bytes]:
    headers = {**(endpoint.header or {}), "accept": MEDIA_TYPE, "content-type": MEDIA_TYPE}
    for start in range(0, len(wanted), BATCH):
        batch = wanted[start : start + BATCH]
        question = {"operation": "download", "objects": [each._asdict() for each in batch]}
        url = f"{endpoint.href.rstrip('/')}/objects/batch"
        answer = _content(web, web.request(url, headers, pydantic_core.to_json(question), 4 << 20))
        offers = {offer.oid: offer.actions or {} for offer in read(_Offers, answer).objects}
        for oid, size in batch:
            if not (link := offers.get(oid, {}).get("download")):
                raise Unavailable("lfs", "the server does not have it: run `git lfs push --all`")
            yield _content(web, web.request(link.href, link.header or {}, limit=size))


def read(model: type[Model], answer: bytes) -> Model:
    try:
        return model.model_validate_json(answer)
    except ValidationError:
        raise Unavailable("lfs", "the server's answer is not in LFS's format") from None


def _content(web: Web, reply: Reply) -> bytes:
    with reply.body as body:
        if reply.status == HTTPStatus.OK:
            return body.read()
    if reply.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        advice = f": {ONLY_IF_SHARED}" if web.fence else ""
        raise Unavailable("credentials", f"the LFS server denies access{advice}")
    raise Unavailable("lfs", f"the LFS server answers HTTP {reply.status}")


def _rules(attributes: bytes) -> IgnoreFilter:
    """Patterns in `.gitattributes` match as those in `.gitignore` do."""
    patterns = []
    for line in attributes.removeprefix(codecs.BOM_UTF8).splitlines():
        if rule := _ATTRIBUTES.match(line):
            pattern = (rule[1] or rule[2]).replace(b"[[:space:]]", b" ")
            for setting in re.findall(rb"\s([-!]?filter\b\S*)", rule[3]):
                patterns.append(pattern if setting == b"filter=lfs" else b"!" + pattern)
    return IgnoreFilter(patterns)
