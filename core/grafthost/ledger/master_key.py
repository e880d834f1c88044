"""The one key that the database does not hold, and that all of its hosts must have."""

import base64
import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography.fernet import Fernet, MultiFernet

from grafthost.common.folders import locked
from grafthost.common.formats import read_text
from grafthost.errors import Unavailable

VARIABLE = "GRAFT_MASTER_KEY"
FILE_VARIABLE = f"{VARIABLE}_FILE"
MIN_LENGTH = 32


class MasterKey:
    """While it is being replaced there are several: the first wraps, and any may unwrap."""

    def __init__(self, home: Path) -> None:
        self._given, named = os.environ.get(VARIABLE), os.environ.get(FILE_VARIABLE)
        if self._given and named:
            raise Unavailable("vault", f"set only one of {VARIABLE} and {FILE_VARIABLE}")
        self._file = Path(named) if named else home / "keys" / "master.key"
        self.is_own = not (self._given or named)
        self.source = VARIABLE if self._given else str(self._file)

    @property
    def is_missing(self) -> bool:
        return self.is_own and not self._file.exists()

    def texts(self) -> list[str]:
        """Read afresh, so that a file can change under a running host."""
        try:
            texts = (self._given or read_text(self._file)).replace(",", " ").split()
        except OSError as error:
            problem = f"cannot read the master key in {self._file}: {error.strerror}"
            raise Unavailable("vault", problem) from None
        if min(map(len, texts), default=0) < MIN_LENGTH:
            raise Unavailable(
                "vault",
                f"the master key in {self.source} needs {MIN_LENGTH} characters or more, "
                "such as `openssl rand -base64 32` prints",
            )
        return texts

    def cipher(self) -> MultiFernet:
        return cipher_of([hashlib.sha256(text.encode()).digest() for text in self.texts()])

    def create(self) -> None:
        self._file.parent.mkdir(mode=0o700, exist_ok=True)
        self._write(secrets.token_urlsafe(32))

    @contextmanager
    def replaced(self) -> Iterator[None]:
        """The file keeps the old key beside the new until the block has re-wrapped everything."""
        with locked(self._file):
            new = secrets.token_urlsafe(32)
            self._write(new, *self.texts())
            yield
            self._write(new)

    def _write(self, *texts: str) -> None:
        aside = self._file.with_suffix(".new")
        aside.touch(0o600)
        aside.write_text("".join(f"{text}\n" for text in texts))
        _sync(aside)
        aside.replace(self._file)
        _sync(self._file.parent)


def cipher_of(keys: list[bytes]) -> MultiFernet:
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys])


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
