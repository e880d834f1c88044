"""What an agent's sandbox is given, so that its code finds what it expects to."""

import functools
import json

from grafthost.door.proxy import authority
from grafthost.grants import Grants, Origin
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
    return _provisions(agent.id, json.dumps(agent.grants))


@functools.lru_cache(maxsize=1024)
def _provisions(agent_id: str, granted_json: str) -> Provisions:
    granted = Grants.model_validate_json(granted_json)
    variables = granted.environment(agent_id) | dict.fromkeys(_TRUST, "{box}/door.pem")
    # Loopback is otherwise the sandbox's own.
    if any((address := Origin.of(text).address) and address.is_loopback for text in granted.hosts):
        variables["NO_PROXY"] = variables["no_proxy"] = ""
    return Provisions(tuple(variables.items()), (("door.pem", authority().cert_pem.bytes()),))
