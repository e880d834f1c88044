"""A host that can reach some forges, of which the first is the real Gitea."""

import os
import ssl
from pathlib import Path

from tests.support import repos
from tests.support.host import Graft


def host_for(folder, gitea, *others, **settings):
    forges = [gitea, *others]
    system = Path(os.environ.get("SSL_CERT_FILE") or ssl.get_default_verify_paths().cafile)
    repos.write(folder, {"authorities": system.read_text() + gitea.gitea.certificate.read_text()})
    graft = Graft(
        folder,
        forges=[{"kind": each.kind, "url": each.url} for each in forges],
        git={"tokens": {each.url: f"os.environ/TOKEN_{each.kind}" for each in forges}},
        **settings,
    )
    graft.environment |= {f"TOKEN_{each.kind}": each.token for each in forges}
    graft.environment["SSL_CERT_FILE"] = str(folder / "authorities")
    return graft.without_docker()
