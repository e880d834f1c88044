"""Real git servers on loopback, and the real git to work on their repos with."""

import getpass
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support import repos, services
from tests.support.host import eventually

PLAIN_GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def new_name():
    return f"r{uuid.uuid4().hex[:8]}"


def new_key(file):
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", file)
    return Path(f"{file}.pub").read_text()


class Clone:
    """An author's checkout. `url` is what Graft is given, and `origin` what the author pushes to."""

    def __init__(self, folder, url, origin, branch="main", **variables):
        self.folder, self.url, self.branch = folder, url, branch
        self.environment = os.environ | PLAIN_GIT | variables
        folder.mkdir(parents=True)
        self.git("init", f"--initial-branch={branch}")
        self.git("remote", "add", "origin", origin)

    @classmethod
    def of_bare(cls, bare, url=None, branch="main"):
        run("git", "init", "--bare", f"--initial-branch={branch}", bare)
        return cls(bare.with_suffix(""), url or str(bare), bare, branch)

    def git(self, *arguments):
        author = ["-c", "user.name=Ada", "-c", "user.email=ada@example.org"]
        return run("git", *author, *arguments, cwd=self.folder, env=self.environment)

    def commit(self, files, *options):
        repos.write(self.folder, files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Change", *options)
        self.git("push", "--force", "origin", self.branch)
        return self.git("rev-parse", "HEAD")

    def attach(self, path, url, commit):
        """Make `path` a submodule at the next commit."""
        (self.folder / path).mkdir(parents=True, exist_ok=True)
        self.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
        for key, value in {"path": path, "url": url}.items():
            self.git("config", "--file=.gitmodules", f"submodule.{path}.{key}", value)

    def track_with_lfs(self, pattern):
        self.git("lfs", "install", "--local")
        self.git("lfs", "track", pattern)

    @property
    def head(self):
        return self.git("ls-remote", "origin", self.branch).split()[0]


class Sshd:
    """OpenSSH's server. It notes each pack that it sends, and stalls in one if a repo says so."""

    def __init__(self, folder):
        self.folder, self.port, self.key = folder, services.free_port(), folder / "key"
        self.known_host = f"[127.0.0.1]:{self.port} {new_key(folder / 'host_key')}"
        self.prefix = f"ssh://{getpass.getuser()}@127.0.0.1:{self.port}"
        files = {
            "authorized_keys": new_key(self.key),
            "pack": '#!/bin/sh\necho >> packs\n[ -e stall ] || exec "$@"\n'
            '"$@" | head -c 20000\ntouch stalled\nwhile [ -e stall ]; do sleep 0.1; done\n',
            ".gitconfig": f"[uploadpack]\npackObjectsHook = {folder}/pack\n",
            "config": f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host_key\n"
            f"AuthorizedKeysFile {folder}/authorized_keys\nPidFile none\nStrictModes no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nUsePAM no\n"
            f"SetEnv HOME={folder}\n",
        }
        repos.write(folder, files)
        (folder / "pack").chmod(0o755)

    @contextmanager
    def serving(self):
        with suppress(PermissionError):  # only root's sshd needs it
            Path("/run/sshd").mkdir(exist_ok=True)
        command = [services.sshd(), "-D", "-e", "-f", self.folder / "config"]
        with _daemon(command, self.folder / "log", self.port):
            yield self

    def repo(self, files, branch="main"):
        bare = self.folder / "repos" / f"{new_name()}.git"
        clone = Clone.of_bare(bare, f"{self.prefix}{bare}", branch)
        clone.commit(files)
        return clone

    @property
    def logins(self):
        return (self.folder / "log").read_text().count("Accepted publickey")


class Gitea:
    """Gitea, over HTTPS and its own SSH server, with one user who owns every repo."""

    USER, PASSWORD = "ada", "a-password-for-the-helper"

    def __init__(self, folder, checkouts):
        self.folder, self.checkouts = folder, checkouts
        self.port, self.ssh_port = services.free_port(), services.free_port()
        self.url, self.certificate = f"https://127.0.0.1:{self.port}", folder / "cert.pem"

    @classmethod
    @contextmanager
    def serving(cls, checkouts):
        user = "nobody" if os.geteuid() == 0 else getpass.getuser()  # it refuses to run as root
        with tempfile.TemporaryDirectory() as name:
            self = cls(folder := Path(name), checkouts)
            (folder / "app.ini").write_text(self._settings(user))
            for path in (folder, folder / "app.ini"):
                shutil.chown(path, user)
            gitea = [shutil.which("gitea"), f"--work-path={folder}", f"--config={folder}/app.ini"]
            variables = {"HOME": name, "USER": user, "PATH": os.defpath}
            how = {"user": user, "cwd": folder, "env": variables}
            run(gitea[0], "cert", "--host=127.0.0.1", "--ca", "--ecdsa-curve=P256", **how)
            with _daemon([*gitea, "web"], folder / "log", self.port, **how):
                account = [f"--username={cls.USER}", f"--password={cls.PASSWORD}"]
                account += ["--email=ada@example.org", "--must-change-password=false"]
                run(*gitea, "admin", "user", "create", *account, **how)
                yield self

    def api(self, path, method="POST", **body):
        response = httpx.request(
            method,
            f"{self.url}/api/v1/{path}",
            json=body,
            auth=(self.USER, self.PASSWORD),
            verify=ssl.create_default_context(cafile=self.certificate),
            trust_env=False,
            timeout=60,
        )
        assert response.is_success, response.text
        return response.json() if response.content else None

    def token(self, scope):
        return self.api(f"users/{self.USER}/tokens", name=new_name(), scopes=[scope])["sha1"]

    def repo(self, files=None, *, name=None, team=None, private=True, branch="main"):
        name = name or new_name()
        where = f"orgs/{team}/repos" if team else "user/repos"
        made = self.api(where, name=name, private=private, default_branch=branch)
        url = made["clone_url"]
        origin = url.replace("//", f"//{self.USER}:{self.PASSWORD}@")
        trust = str(self.certificate)
        clone = Clone(self.checkouts / name, url, origin, branch, GIT_SSL_CAINFO=trust)
        clone.api_path, clone.ssh_url = f"repos/{made['full_name']}", made["ssh_url"]
        if files:
            clone.commit(files)
        return clone

    def _settings(self, user):
        return f"""
            RUN_USER = {user}
            [server]
            PROTOCOL = https
            HTTP_ADDR = 127.0.0.1
            HTTP_PORT = {self.port}
            ROOT_URL = {self.url}/
            CERT_FILE = {self.certificate}
            KEY_FILE = {self.folder}/key.pem
            START_SSH_SERVER = true
            SSH_DOMAIN = 127.0.0.1
            SSH_LISTEN_HOST = 127.0.0.1
            SSH_PORT = {self.ssh_port}
            SSH_SERVER_HOST_KEYS = {self.folder}/key.pem
            LFS_START_SERVER = true
            OFFLINE_MODE = true
            [database]
            DB_TYPE = sqlite3
            SQLITE_JOURNAL_MODE = WAL
            [security]
            INSTALL_LOCK = true
            PASSWORD_HASH_ALGO = pbkdf2_v1
            [api]
            MAX_RESPONSE_ITEMS = 5
            [webhook]
            ALLOWED_HOST_LIST = loopback
            [cron.update_checker]
            ENABLED = false
        """.replace("    ", "")


@contextmanager
def _daemon(command, log, port, **options):
    def listens():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (
        log.open("a") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as process,
    ):
        try:
            eventually(listens)
            yield
        finally:
            process.kill()
