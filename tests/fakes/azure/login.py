"""Microsoft Entra's token service, and a VM's managed identity."""

import time
import uuid
from urllib.parse import parse_qsl

from tests.fakes.azure.wire import reply

TENANT, CLIENT = "11111111-1111-1111-1111-111111111111", "22222222-2222-2222-2222-222222222222"
SECRET, ASSERTION = "a-test-secret", "a-test-assertion"


class Logins:
    def __init__(self):
        self.tokens = set()  # those that are valid
        self.granted = []  # how each login proved itself, and for what
        self.has_identity = False
        self.lifetime = 3600

    def handle(self, request, path, query):
        if path.endswith("/.well-known/openid-configuration"):
            base = f"https://login.microsoftonline.com/{TENANT}"
            ends = {"authorization_endpoint": "oauth2/v2.0/authorize", "token_endpoint": "oauth2/v2.0/token"}
            return reply(200, {key: f"{base}/{end}" for key, end in (ends | {"issuer": "v2.0"}).items()})
        if path == "/metadata/identity/oauth2/token":
            assert request.headers["Metadata"] == "true"
            if not self.has_identity:
                return reply(400, {"error": "invalid_request", "error_description": "Identity not found"})
            return self._grant(f"identity {query.get('client_id', 'of the host')}", query["resource"])
        assert path == f"/{TENANT}/oauth2/v2.0/token", path
        form = dict(parse_qsl(request.body.decode()))
        assert (form["grant_type"], form["client_id"]) == ("client_credentials", CLIENT)
        proof = form.get("client_secret") or form["client_assertion"]
        if proof not in (SECRET, ASSERTION):
            return reply(401, {"error": "invalid_client", "error_description": f"AADSTS7000215: bad {proof}"})
        return self._grant(proof, form["scope"].removesuffix("/.default"))

    def _grant(self, proof, resource):
        token = f"token-{uuid.uuid4().hex}"
        self.tokens.add(token)
        self.granted.append((proof, resource))
        times = {"expires_in": self.lifetime, "expires_on": str(int(time.time()) + self.lifetime)}
        return reply(200, {"access_token": token, "token_type": "Bearer", "resource": resource, **times})
