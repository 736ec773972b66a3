"""The routes of LibreTranslate's API, and the files of the page. docs/serving.md describes them."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from importlib import resources

from aiohttp import web

from seq2seq.data.readers.corrections import Correction
from seq2seq.serving import parameters, translating
from seq2seq.serving.access import Access
from seq2seq.serving.batcher import Batcher, Search
from seq2seq.serving.corrections import Corrections
from seq2seq.serving.errors import RequestError
from seq2seq.serving.pairs import Pairs
from seq2seq.serving.parameters import Parameters

log = logging.getLogger(__name__)

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/spec": ("openapi.json", "application/json"),
}


class Api:
    def __init__(self, pairs: Pairs, batcher: Batcher, access: Access, corrections: Corrections | None) -> None:
        self._pairs, self._batcher, self._access, self._corrections = pairs, batcher, access, corrections

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/translate", self._translate),
            web.post("/detect", self._detect),
            web.post("/suggest", self._suggest),
            web.get("/languages", _constant(self._pairs.languages())),
            web.get("/frontend/settings", _constant(self._settings())),
            web.get("/health", _constant({"status": "ok"})),
            *(web.get(path, _file(*file)) for path, file in _FILES.items()),
        ]

    async def _parameters(self, request: web.Request) -> Parameters:
        self._access.check_origin(request.headers)
        given = await Parameters.of(request)
        self._access.check_key(given.optional("api_key"))
        return given

    async def _translate(self, request: web.Request) -> web.Response:
        given = await self._parameters(request)
        texts, source, form = given.texts("q"), given.optional("source"), given.optional("format") or "text"
        if form not in ("text", "html"):
            raise RequestError("The parameter format must be text or html.")
        alternatives, alignment = given.count("alternatives", parameters.MAX_ALTERNATIVES), given.flag("alignment")
        if alignment and form == "html":
            raise RequestError("The parameter alignment is for the format text.")
        pair = self._pairs.find(source, given.optional("target"), " ".join(texts))
        search = Search(pair, alternatives + 1, alignment, split_sentences=form == "html")
        with self._batcher.admitted(texts):
            answers = await translating.translate(texts, form == "html", search, self._batcher, self._corrections)

        keys = ["translatedText", "confidence", "warnings"]
        keys += [key for key, is_asked in (("alternatives", alternatives), ("alignment", alignment)) if is_asked]
        if source == "auto":
            detected = {"confidence": round(100 * pair.familiarity(" ".join(texts)), 1), "language": pair.source}
            answers = [answer | {"detectedLanguage": detected} for answer in answers]
            keys.append("detectedLanguage")
        return as_json({key: [one[key] for one in answers] if given.is_list("q") else answers[0][key] for key in keys})

    async def _detect(self, request: web.Request) -> web.Response:
        return as_json(self._pairs.detect(" ".join((await self._parameters(request)).texts("q"))))

    async def _suggest(self, request: web.Request) -> web.Response:
        given = await self._parameters(request)
        if self._corrections is None:
            raise RequestError("This server takes no corrections. See --corrections.", HTTPStatus.FORBIDDEN)
        source, correction = given.text("q"), given.text("s")
        pair = self._pairs.find(given.optional("source"), given.optional("target"), source)
        try:
            await asyncio.to_thread(self._corrections.add, Correction(*pair.directions[0], source, correction))
        except OSError as error:
            log.warning("A correction cannot be written: %s.", error.strerror)
            raise RequestError(
                f"The correction was not saved: {error.strerror}.", HTTPStatus.INSUFFICIENT_STORAGE
            ) from None
        return as_json({"success": True})

    def _settings(self) -> dict[str, object]:
        first, names = self._pairs.all[0], {one["code"]: one["name"] for one in self._pairs.languages()}
        sides = {"source": first.source, "target": first.target}
        return {
            "charLimit": parameters.MAX_CHARACTERS,
            "frontendTimeout": 300,
            "apiKeys": self._access.needs_key,
            "keyRequired": self._access.needs_key,
            "suggestions": self._corrections is not None,
            "filesTranslation": False,
            "supportedFilesFormat": [],
            "language": {side: {"code": code, "name": names[code]} for side, code in sides.items()},
        }


def as_json(content: object, status: int = HTTPStatus.OK) -> web.Response:
    return web.json_response(text=json.dumps(content, ensure_ascii=False), status=status)


def _constant(content: object) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        return as_json(content)

    return handle


def _file(name: str, content_type: str) -> Handler:
    content = resources.files(__package__).joinpath("static", name).read_bytes()

    async def handle(request: web.Request) -> web.Response:
        return web.Response(body=content, content_type=content_type, charset="utf-8")

    return handle
