"""Calls the shop. It raises `NotExecuted` only if the shop certainly did nothing."""

import os

import httpx

import counterfoil as cf

# A proxy or a redirect could deliver a request and then fail to connect, so neither is allowed.
# There is no timeout here because each step and tool has its own.
_http = httpx.Client(
    base_url=os.environ["DEMO_SHOP_URL"], trust_env=False, follow_redirects=False, timeout=None
)


def get(path: str, **query: str) -> list[dict[str, str]]:
    return list(_http.get(path, params=query).raise_for_status().json())


def post(path: str, **fields: str) -> dict[str, str]:
    try:
        response = _http.post(path, json=fields)
    except httpx.ConnectError as error:
        raise cf.NotExecuted(f"The shop cannot be reached: {error}", retryable=True) from error
    if response.status_code == 400:  # The shop checks a request before it books anything.
        raise cf.NotExecuted(f"The shop refused it: {response.reason_phrase}")
    return dict(response.raise_for_status().json())
