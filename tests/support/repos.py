"""Real git repos, made with dulwich so that the tests need no git."""

import json
import textwrap

from dulwich.repo import Repo

from grafthost.demo.author import Author

HOOKS = 'import pluggy\n\nhookimpl = pluggy.HookimplMarker("grafthost")\n'


def manifest(module="agent", *, name="agent", group="agents", dependencies=(), **options):
    settings = "".join(f"{key} = {json.dumps(value)}\n" for key, value in options.items())
    return (
        f'[project]\nname = "{name}"\nversion = "1"\ndependencies = {json.dumps(list(dependencies))}\n\n'
        f'[project.entry-points."grafthost.{group}"]\nmain = "{module}"\n\n[tool.graft]\n{settings}'
    )


def module(body, top=""):
    """A module whose `graft_run` has this body."""
    run = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return f"{HOOKS}{textwrap.dedent(top)}\n\n@hookimpl\ndef graft_run(event, host):\n{run}\n"


def agent(body="return 'v1'", top="", **options):
    return {"pyproject.toml": manifest(**options), "agent.py": module(body, top)}


def skill(function, name="skill"):
    """A skill with one tool, whose source is `function`."""
    tool = function.split()[1].partition("(")[0]
    code = f"{HOOKS}\n{function}\n\n@hookimpl\ndef graft_tools():\n    return [{tool}]\n"
    return {"pyproject.toml": manifest(name, name=name, group="skills"), f"{name}.py": code}


def write(folder, files):
    """A file whose content is None is deleted."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


class Remote(Author):
    def commit(self, files, message="Change"):
        write(self.folder, files)
        return self.push(message)

    def rename(self, old, new, **others):
        return self.commit({new: (self.folder / old).read_bytes(), old: None, **others}, "Rename")

    def set_ref(self, name, commit):
        with Repo(self.url) as repo:
            repo.refs[name.encode()] = commit.encode()

    def holds(self, commit):
        with Repo(self.url) as repo:
            return commit.encode() in repo.object_store
