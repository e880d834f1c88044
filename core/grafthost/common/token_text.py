"""A token as a person hands it over. This imports little, for the sake of `graft-pre-tool`."""

from grafthost.errors import GraftError


def clean_token(text: str) -> str:
    token = text.strip().removeprefix("\N{BYTE ORDER MARK}")  # which PowerShell's pipes add
    if not (token and token.isascii() and token.isprintable() and " " not in token):
        raise GraftError("that is not a token; on the host, `graft token create` makes one")
    return token
