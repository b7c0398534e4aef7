"""localstripe on loopback, with its data in memory.

Its own command listens on every interface and keeps a file in the temporary folder, so its routes
are served from here. It ignores idempotency keys: whatever is sent twice happens twice.
"""

import asyncio
import tempfile
import threading

import httpx
from aiohttp import web
from localstripe import resources, server

KEY = "sk_test_only_for_localstripe"
GOOD_CARD, DECLINED_CARD = "4242424242424242", "4000000000000341"


class LocalStripe:
    def __init__(self):
        self.keys = []
        """The idempotency key of each request for a refund."""
        self.rate_limits = 0
        """How many of the next requests for a refund get a 429."""
        self.before_answering = lambda: None
        """It is called once a refund is made, and before its sender hears of that."""

    def __enter__(self):
        resources.store.dump_to_disk = lambda: None
        resources.schedule_webhook = lambda event: None
        self._config = tempfile.TemporaryDirectory()  # Stripe's client writes an id there.
        app = web.Application(
            middlewares=[server.error_middleware, server.auth_middleware, self._refunds]
        )
        for route in server.app.router.routes():
            if route.resource.canonical.startswith("/v1/"):
                app.router.add_route(route.method, route.resource.canonical, route.handler)
        self._loop, self._runner = asyncio.new_event_loop(), web.AppRunner(app)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.environment = {"STRIPE_API_BASE": url, "STRIPE_API_KEY": KEY, "no_proxy": "*"}
        self.environment["XDG_CONFIG_HOME"] = self._config.name
        self._http = httpx.Client(base_url=f"{url}/v1", auth=(KEY, ""), trust_env=False)
        return self

    def __exit__(self, *_):
        self._http.close()
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._config.cleanup()

    @web.middleware
    async def _refunds(self, request, handler):
        if (request.method, request.path) != ("POST", "/v1/refunds"):
            return await handler(request)
        self.keys.append(request.headers["Idempotency-Key"])
        if self.rate_limits:
            self.rate_limits -= 1
            error = {"code": "rate_limit", "message": "Too many requests."}
            return web.json_response({"error": error}, status=429)
        response = await handler(request)
        self.before_answering()
        return response

    def _create(self, kind, **fields):
        return self._http.post(kind, json=fields).raise_for_status().json()["id"]

    def _list(self, kind, **filters):
        return self._http.get(kind, params=filters).raise_for_status().json()["data"]

    def customer(self, number=GOOD_CARD):
        card = {"number": number, "exp_month": 12, "exp_year": 2099, "cvc": "123"}
        return self._create("customers", source=self._create("tokens", card=card))

    def charge(self):
        return self._create("charges", customer=self.customer(), amount=50_000, currency="usd")

    def refunds(self, charge):
        return self._list("refunds", charge=charge)

    def charges(self, customer):
        return self._list("charges", customer=customer)
