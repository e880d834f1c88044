"""Ways from the terminal into the web app."""

from typer import Typer

from grafthost.cli import views
from grafthost.cli.arguments import AsJson
from grafthost.cli.connection import Client, connect, is_served
from grafthost.client import Rejected
from grafthost.errors import GraftError

app = Typer()


@app.command()
def web(as_json: AsJson = False) -> None:
    """Print a link that signs a browser in as you. It works once, within 15 minutes."""
    if not is_served():
        raise GraftError("no host is serving here; start one with `graft serve`")
    with connect() as host:
        link = new_link(host)
        url = link["url"] or str(host.http.base_url.join(link["path"]))
    return views.as_json({"url": url}) if as_json else print(url)


def new_link(host: Client) -> views.Json:
    if not (response := host.http.post("/auth/links")).is_success:
        raise Rejected(response)
    link: views.Json = response.json()
    return link


def announce(url: str, link: str | None) -> None:
    """In one write, as a script may read the first line and then close the pipe."""
    way_in = f"Sign in, once, at {link}" if link else "`graft web` prints a link that signs you in."
    views.say(f"Graft is serving at {url}\n{way_in}")
