"""Reading a request's parameters from JSON, a form or the query string, and checking their types and sizes."""

import asyncio
import json
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.http import HttpProcessingError

from seq2seq.data.lines import has_surrogate
from seq2seq.serving.errors import RequestError

MAX_BODY_BYTES = 2**20
MAX_CHARACTERS, MAX_TEXTS, MAX_ALTERNATIVES = 50_000, 1000, 10  # in one request
STALL_SECONDS = 30  # A client has so long to send its headers, and then its body.

_MAX_FIELDS = 100
_TOO_LARGE = f"The request is larger than the limit of {MAX_BODY_BYTES:,} bytes."


class Parameters:
    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    @classmethod
    async def of(cls, request: web.Request) -> "Parameters":
        if (request.content_length or 0) > MAX_BODY_BYTES:
            raise RequestError(_TOO_LARGE)
        try:
            async with asyncio.timeout(STALL_SECONDS):
                return cls(_form(request.rel_url.raw_query_string) | await _body(request))
        except TimeoutError:
            raise RequestError(f"The body took over {STALL_SECONDS} s to arrive.", HTTPStatus.REQUEST_TIMEOUT) from None
        except web.HTTPRequestEntityTooLarge:
            raise RequestError(_TOO_LARGE) from None
        except UnicodeError:
            raise RequestError("The request is not valid UTF-8.") from None
        # aiohttp's reader of multipart forms has an assertion or an error of its own for each way of being malformed.
        except (ValueError, LookupError, RuntimeError, AssertionError, HttpProcessingError, web.RequestPayloadError):
            raise RequestError("The body is not a valid JSON object or form.") from None

    def optional(self, name: str) -> str | None:
        """Return a short parameter, such as a language. An empty one counts as missing."""
        value = self._values.get(name)
        if not (value is None or (isinstance(value, str) and len(value) <= 1000 and not has_surrogate(value))):
            raise RequestError(f"The parameter {name} must be a short string.")
        return value or None

    def texts(self, name: str) -> list[str]:
        """Return the one text, or those of a list."""
        value = self._values.get(name)
        if value is None:
            raise RequestError(f"The parameter {name} is missing.")
        texts = value if isinstance(value, list) else [value]
        if not all(isinstance(text, str) for text in texts):
            raise RequestError(f"The parameter {name} must be a string, or in JSON a list of strings.")
        if len(texts) > MAX_TEXTS or sum(map(len, texts)) > MAX_CHARACTERS:
            raise RequestError(f"{name} is over the limit of {MAX_CHARACTERS:,} characters or {MAX_TEXTS:,} texts.")
        if any(has_surrogate(text) or "\0" in text for text in texts):
            raise RequestError(f"{name} is not text: it has a NUL, or half of a surrogate pair.")
        return texts

    def text(self, name: str) -> str:
        if self.is_list(name):
            raise RequestError(f"The parameter {name} must be a string here.")
        (text,) = self.texts(name)
        if not text.strip():
            raise RequestError(f"The parameter {name} is empty.")
        return text

    def is_list(self, name: str) -> bool:
        return isinstance(self._values.get(name), list)

    def count(self, name: str, most: int) -> int:
        value = self._values.get(name)
        if value is None or value == "":
            return 0
        if not (isinstance(value, int | str) and str(value) in map(str, range(most + 1))):
            raise RequestError(f"The parameter {name} must be a whole number from 0 to {most}.")
        return int(value)

    def flag(self, name: str) -> bool:
        value = self._values.get(name)
        if value not in (None, "", True, False, "true", "false"):
            raise RequestError(f"The parameter {name} must be true or false.")
        return value in (True, "true")


async def _body(request: web.Request) -> dict[str, Any]:
    if request.content_type == "multipart/form-data":
        return dict(await request.post())
    text = (await request.read()).decode("utf-8-sig")
    # `curl -d` calls any body a form.
    if not (text.lstrip().startswith("{") or (text and request.content_type.endswith("json"))):
        return _form(text)
    if not isinstance(values := json.loads(text), dict):
        raise RequestError("The body must be a JSON object.")
    return values


def _form(text: str) -> dict[str, Any]:
    return dict(parse_qsl(text, keep_blank_values=True, errors="strict", max_num_fields=_MAX_FIELDS))
