"""The command that serves MCP on standard input and output."""

from typer import Typer

from grafthost.cli.connection import connect

app = Typer()


@app.command()
def mcp() -> None:
    """Serve agents, memory, guards and runs to an MCP client, on standard input and output."""
    import asyncio

    from grafthost.cli.mcp_bridge import bridge  # slow to import

    with connect() as host:
        host.get("me")  # a bad token should stop the command, and not fail each tool
        asyncio.run(bridge(host))
