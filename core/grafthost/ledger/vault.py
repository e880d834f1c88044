"""Encrypts the secrets that the ledger holds, with a key that it does not."""

import base64
import os
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken

from grafthost.errors import Unavailable
from grafthost.folders import build_once


class Vault:
    def __init__(self, home: Path) -> None:
        self._cipher = Fernet(base64.urlsafe_b64encode(key_file(home, "vault.key").read_bytes()))

    def seal(self, secret: str) -> str:
        return self._cipher.encrypt(secret.encode()).decode()

    def open(self, sealed: str) -> str:
        try:
            return self._cipher.decrypt(sealed).decode()
        except InvalidToken:
            message = (
                "a secret was stored under another key: restore keys/vault.key, or set it again"
            )
            raise Unavailable("vault", message) from None


def key_file(home: Path, name: str) -> Path:
    return build_once(home / "keys", _generate) / name


def _generate(folder: Path) -> None:
    folder.chmod(0o700)
    for name in ("vault.key", "signing.key"):
        with (folder / name).open("wb") as file:
            file.write(os.urandom(32))
            file.flush()
            os.fsync(file.fileno())
