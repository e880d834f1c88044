"""Each peer has an environment of its own, which is kept between runs."""

import subprocess
import sys

import uv

SERVER, CLIENT = "uvicorn[standard]==0.59.0", "openai==3.77.0"  # with uvloop and httptools
PINS = {
    "aegra": ["aegra-api==0.11.0", CLIENT, SERVER],
    "agno": ["agno[os]==3.3.7", CLIENT, SERVER],
    "litellm": ["litellm[proxy]==1.108.36", SERVER],
    "prefect": ["prefect==3.10.0", SERVER],
}


def programs_of(peer, cache, python):
    """The peer's `bin` folder."""
    folder, wanted = cache / peer, "\n".join(PINS[peer])
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {peer} into {folder}", file=sys.stderr)
        for command in (
            ["venv", "--clear", f"--python={python}", folder],
            ["pip", "install", "--compile-bytecode", f"--python={folder}", *PINS[peer]],
        ):
            subprocess.run([uv.find_uv_bin(), "--quiet", "--no-config", *command], check=True)
        stamp.write_text(wanted)
    return folder / "bin"
