"""A service account's key, and the tokens that the fake accepts."""

import json
from functools import cache

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt


@cache
def _keys():
    key, pem = rsa.generate_private_key(65537, 2048), serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private.decode(), key.public_key().public_bytes(
        pem, serialization.PublicFormat.SubjectPublicKeyInfo
    )


def key_file(endpoint):
    account = {"type": "service_account", "project_id": "physics", "client_email": "nodeops@physics.test"}
    return json.dumps(account | {"private_key": _keys()[0], "token_uri": f"{endpoint}/token"})


def is_signed(token):
    try:
        return "cloud-platform" in jwt.decode(token, certs=_keys()[1])["scope"]
    except ValueError:
        return False
