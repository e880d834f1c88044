"""What an agent's sandbox is given, so that its code finds what it expects to."""

import functools
import json
from dataclasses import replace

from grafthost.door import tunnels
from grafthost.door.credentials import Credentials
from grafthost.door.proxy import authority
from grafthost.grants import REFERENCE, Grants
from grafthost.grants.origins import Origin
from grafthost.ledger.tables import Agent
from grafthost.runtime.boxes import Provisions

_TRUST = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "HTTPLIB2_CA_CERTS",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
)


def provisions_for(agent: Agent) -> Provisions:
    """With a placeholder for every secret, so fit for tests and for code that nobody approved."""
    return _provisions(agent.id, json.dumps(agent.grants))


async def provisions_to_serve(agent: Agent, credentials: Credentials) -> Provisions:
    real = await credentials.real(agent)
    return replace(provisions_for(agent), secrets=tuple(real.items()))


@functools.lru_cache(maxsize=1024)
def _provisions(agent_id: str, granted_json: str) -> Provisions:
    granted = Grants.model_validate_json(granted_json)
    ends = {f"{name}_HOST": tunnels.ADDRESS for name in granted.tunnels}
    ends |= {f"{name}_PORT": f"{{port {name}}}" for name in granted.tunnels}
    variables = ends | {
        name: REFERENCE.sub(lambda found: ends.get(found[1], found[0]), value)
        for name, value in granted.environment(agent_id).items()
    }
    variables |= dict.fromkeys(_TRUST, "{box}/door.pem")
    # Loopback is otherwise the sandbox's own.
    if any((address := Origin.of(text).address) and address.is_loopback for text in granted.hosts):
        variables["NO_PROXY"] = variables["no_proxy"] = ""
    files = (("door.pem", authority().cert_pem.bytes()),)
    return Provisions(tuple(variables.items()), files, tuple(granted.tunnels))
