"""`/healthz` and `/metrics`."""

import hmac
from datetime import UTC, datetime
from ipaddress import ip_address

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from bot import metrics
from bot.settings import Settings
from bot.store.database import Database
from bot.store.labelling import unlabelled

_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP", "Via")


class Monitor:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._token = database, settings.metrics_token.get_secret_value()
        self.ready = False

    def add_routes(self, server: web.Application) -> None:
        server.router.add_get("/healthz", self._health)
        server.router.add_get("/metrics", self._metrics)

    async def _health(self, _: web.Request) -> web.Response:
        try:
            await self._database.read(lambda connection: connection.scalar(select(1)))
        except DBAPIError:
            return web.Response(status=503, text="the database is not answering")
        return web.Response(text="ok") if self.ready else web.Response(status=503, text="starting")

    async def _metrics(self, request: web.Request) -> web.Response:
        if not self._may_read_metrics(request):
            raise web.HTTPNotFound
        try:
            count, since = await self._database.read(unlabelled)
            metrics.BACKLOG.set(count)
            metrics.LAG.set((datetime.now(UTC) - since).total_seconds() if since else 0)
        except DBAPIError:
            metrics.FAILURES.labels(__name__).inc()
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    def _may_read_metrics(self, request: web.Request) -> bool:
        if self._token:
            given = request.headers.get("Authorization", "").encode(errors="replace")
            return hmac.compare_digest(given, f"Bearer {self._token}".encode())
        proxied = any(header in request.headers for header in _PROXY_HEADERS)
        return not proxied and _is_loopback(request.remote) and _is_loopback(request.url.host)


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False
