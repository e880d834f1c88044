"""Times a first event and a warm one for a repo with long history, over each way of reaching it.

python -m tests.benchmarks.git_latency PATH_OF_A_REPO
"""

import os
import ssl
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support import forges, repos
from tests.support.host import Agent, Graft

WARM_EVENTS = 40


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def first_event(graft, remote, name):
    graft.post("agents", url=remote.url, path="agent", name=name)
    Agent(graft, remote, name).output()


def measure(history, folder, gitea):
    (folder / "sshd").mkdir()
    with forges.Sshd(folder / "sshd").serving() as sshd:
        remotes = {
            "local": forges.Clone.of_bare(folder / "local.git"),
            "gitea": gitea.repo(),
            "sshd": sshd.repo({}),
        }
        for way, remote in remotes.items():
            remote.git("fetch", history, "HEAD")
            remote.git("reset", "--hard", "FETCH_HEAD")
            files = repos.agent(f"return {way!r}")
            remote.commit({f"agent/{name}": text for name, text in files.items()})
        authorities = Path(ssl.get_default_verify_paths().cafile).read_text()
        trust = {"known": sshd.known_host, "trust": authorities + gitea.certificate.read_text()}
        repos.write(folder, trust)
        settings = {"ssh_key": str(sshd.key), "known_hosts": str(folder / "known")}
        graft = Graft(folder, git=settings | {"tokens": {gitea.url: "os.environ/TOKEN"}})
        graft.environment["TOKEN"] = gitea.token("read:repository")
        graft.environment["SSL_CERT_FILE"] = str(folder / "trust")
        with graft:
            graft.add(repos.agent()).output()  # builds the environment, which is not being timed
            for way, remote in remotes.items():
                clone = seconds(
                    forges.run, "git", "clone", "--no-local", history, folder / f"{way}-copy"
                )
                print(f"git clone, for scale: {clone:.2f} s")
                first = seconds(first_event, graft, remote, way)
                warm = [seconds(Agent(graft, remote, way).output) for _ in range(WARM_EVENTS)]
                median, load = statistics.median(warm) * 1000, os.getloadavg()[0]
                print(f"{way}: first event {first:.2f} s, warm {median:.0f} ms (load {load:.1f})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, forges.Gitea.serving(Path(name)) as server:
        measure(Path(sys.argv[1]).resolve(), Path(name), server)
