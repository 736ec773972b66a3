"""Running the server: listening, turning errors into answers, and stopping without cutting a request off."""

import asyncio
import logging
import math
import os
import signal
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from aiohttp import web

from seq2seq import machine
from seq2seq.documents.plain import PlainText
from seq2seq.errors import InputError
from seq2seq.inference.keywords import Keywords
from seq2seq.inference.model import load
from seq2seq.serving import parameters
from seq2seq.serving.access import Access
from seq2seq.serving.batcher import Batcher, Search
from seq2seq.serving.corrections import Corrections
from seq2seq.serving.errors import RequestError
from seq2seq.serving.pairs import UNNAMED, Pairs
from seq2seq.serving.routes import Api, Handler, as_json

log = logging.getLogger(__name__)

# Each gets its share of the threads. The cores then stay busy while one round waits for its longest sentence.
_ROUNDS_AT_ONCE = 2
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    host: str
    port: int
    allowed_hosts: Sequence[str]
    key_file: Path | None
    corrections: Path | None
    threads: int | None
    device: str


def serve(paths: Sequence[str], keywords: Keywords, settings: ServerSettings) -> None:
    """Serve the models at these paths, with these decoding options, until SIGTERM or SIGINT."""
    access = Access(settings.host, settings.allowed_hosts, settings.key_file)
    threads, precision = settings.threads or machine.usable_cores(), keywords.get("precision") or "float32"
    rounds = min(threads, _ROUNDS_AT_ONCE)
    models = {
        path: load(path, threads=math.ceil(threads / rounds), precision=precision, device=settings.device)
        for path in paths
    }
    pairs = Pairs(models, keywords)
    for pair in pairs.all:
        # This packs the weights, which the first client would otherwise wait for.
        Search(pair).run(PlainText("A test, 1. Two.").passages)
    with ExitStack() as stack:
        corrections = stack.enter_context(closing(Corrections(settings.corrections))) if settings.corrections else None
        batcher = stack.enter_context(closing(Batcher(rounds)))
        if not (access.is_loopback or access.needs_key):
            what = "translate and store corrections" if corrections else "translate"
            log.warning("Anyone who can reach this machine can %s. Give --api-key-file.", what)
        log.info("Serving %s.", ", ".join(f"{pair.source} to {pair.target}" for pair in pairs.all))
        if any(pair.source == UNNAMED or not pair.names_target for pair in pairs.all):
            log.info("A model does not name its languages. Weblate needs them: see --source-lang and --target-lang.")
        asyncio.run(_Server(Api(pairs, batcher, access, corrections), access).run(settings.host, settings.port))


class _Server:
    def __init__(self, api: Api, access: Access) -> None:
        self._api, self._access = api, access
        self._signals, self._open_requests = 0, 0
        self._changed = asyncio.Event()  # set at a signal, and when a request ends after one

    async def run(self, host: str, port: int) -> None:
        application = web.Application(middlewares=[self._handle], client_max_size=parameters.MAX_BODY_BYTES)
        application.add_routes(self._api.routes())
        # aiohttp's own log would quote malformed requests, which may hold keys and users' text.
        silent = logging.Logger("silent", logging.CRITICAL + 1)
        runner = web.AppRunner(
            application,
            access_log=None,
            logger=silent,
            handler_cancellation=True,
            auto_decompress=False,
            keepalive_timeout=parameters.STALL_SECONDS,
            max_line_size=parameters.MAX_BODY_BYTES,  # Some clients send their text in the URL.
            shutdown_timeout=1,
        )
        await runner.setup()
        try:
            loop = asyncio.get_running_loop()
            for kind in (signal.SIGTERM, signal.SIGINT):
                signal.signal(kind, lambda *_: loop.call_soon_threadsafe(self._note_signal))
            site = await _listen(runner, host, port)
            await self._changed.wait()
            await site.stop()
            log.info("Stopping after %d open requests. A second signal stops at once.", self._open_requests)
            while self._open_requests and self._signals < 2:
                self._changed.clear()
                await self._changed.wait()
        finally:
            await runner.cleanup()

    def _note_signal(self) -> None:
        self._signals += 1
        self._changed.set()

    @web.middleware
    async def _handle(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._open_requests += 1
        try:
            response = await self._respond(request, handler)
            response.headers.update(_HEADERS)
            if self._signals:
                response.force_close()
            await _send(request, response)  # The request counts as open until its answer is sent.
            return response
        finally:
            self._open_requests -= 1
            if self._signals:
                self._changed.set()

    async def _respond(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._access.check_host(request.headers)
            return await handler(request)
        except RequestError as error:
            response = as_json({"error": str(error)}, error.status)
            if error.status == HTTPStatus.TOO_MANY_REQUESTS:
                response.headers["Retry-After"] = "1"
            return response
        except web.HTTPException as error:
            return as_json({"error": f"{error.reason}. /spec describes the API."}, error.status)
        except (InputError, ConnectionError) as error:
            return as_json({"error": str(error)}, HTTPStatus.BAD_REQUEST)
        except Exception as error:
            # The error's message may quote a user's text, so only its place is logged.
            log.error(
                "A request failed with %s at:\n%s",
                type(error).__name__,
                "".join(traceback.format_tb(error.__traceback__)),
            )
            return as_json({"error": "The server has failed. Its log says where."}, HTTPStatus.INTERNAL_SERVER_ERROR)


async def _send(request: web.Request, response: web.StreamResponse) -> None:
    try:
        async with asyncio.timeout(parameters.STALL_SECONDS):
            await response.prepare(request)
            await response.write_eof()
    except (TimeoutError, ConnectionError):  # The client has gone, or does not read.
        if request.transport:
            request.transport.abort()


async def _listen(runner: web.AppRunner, host: str, port: int) -> web.TCPSite:
    site = web.TCPSite(runner, host, port, backlog=1024)
    try:
        await site.start()
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else "the host is not known"
        raise InputError(f"Cannot listen on {host}, port {port}: {reason}. Give another --port or --host.") from None
    address, port = runner.addresses[0][:2]
    log.info("Listening on http://%s:%d/", f"[{address}]" if ":" in address else address, port)
    return site
