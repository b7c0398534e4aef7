"""An OpenID Connect provider on loopback. It holds its client to PKCE and to single-use codes."""

import base64
import hashlib
import json
import secrets
import threading
import time
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT_ID, CLIENT_SECRET = "counterfoil", "a client secret"


def new_key():
    return rsa.generate_private_key(65537, 2048)


class Provider(ThreadingHTTPServer):
    """It signs in whoever `person` describes. `token` overrides claims of the ID token alone."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = self.signing_key = new_key()
        self.person, self.token, self.codes = {}, {}, {}
        self.seconds_ahead = 0
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def variables(self, groups):
        return {
            "COUNTERFOIL_OIDC_ISSUER": self.url,
            "COUNTERFOIL_OIDC_CLIENT_ID": CLIENT_ID,
            "COUNTERFOIL_OIDC_CLIENT_SECRET": CLIENT_SECRET,
            "COUNTERFOIL_OIDC_GROUPS": groups,
            "COUNTERFOIL_OIDC_NAME": "Staff sign-on",
        }

    def consent(self, url):
        """Where a browser that was sent to this address is sent back to."""
        asked = dict(parse_qsl(urlsplit(url).query))
        assert (asked["client_id"], asked["code_challenge_method"]) == (CLIENT_ID, "S256")
        assert "openid" in asked["scope"].split()
        self.codes[code := secrets.token_hex()] = asked
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"

    def exchange(self, form):
        asked = self.codes.pop(form["code"], {})
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        given = (challenge, form["redirect_uri"], form["client_secret"])
        if given != (asked.get("code_challenge"), asked.get("redirect_uri"), CLIENT_SECRET):
            return None
        now = int(time.time()) + self.seconds_ahead
        claims = {"iss": self.url, "aud": CLIENT_ID, "iat": now, "nbf": now, "exp": now + 300}
        claims |= self.person | self.token
        signed = jwt.encode(claims, self.signing_key, "RS256", {"kid": "1"})
        return {"access_token": "opaque", "token_type": "Bearer", "id_token": signed}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider = self.server
        match urlsplit(self.path).path:
            case "/.well-known/openid-configuration":
                names = ("authorization", "token", "userinfo")
                endpoints = {f"{name}_endpoint": f"{provider.url}/{name}" for name in names}
                self.answer(
                    {"issuer": provider.url, "jwks_uri": f"{provider.url}/keys", **endpoints}
                )
            case "/keys":
                key = jwt.algorithms.RSAAlgorithm.to_jwk(provider.key.public_key(), as_dict=True)
                self.answer({"keys": [key | {"kid": "1"}]})
            case "/authorization":
                self.send(
                    200, "text/html", f'<a href="{escape(provider.consent(self.path))}">Allow</a>'
                )
            case "/userinfo":
                self.answer(provider.person)
            case _:
                self.send(200, "text/plain", "")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        tokens = self.server.exchange(dict(parse_qsl(body)))
        self.answer(tokens or {"error": "invalid_grant"}, 200 if tokens else 400)

    def answer(self, value, status=200):
        self.send(status, "application/json", json.dumps(value))

    def send(self, status, media_type, text):
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
