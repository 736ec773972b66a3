"""HTML and SVG in which text stays text: a plain string is always escaped, and only `tag` makes markup."""

import html
import json
import re
from collections.abc import Iterable
from importlib import resources
from typing import TypeAlias

_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# A page asks for nothing, and tells the browser to refuse if it ever did.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"


class Markup(str):
    """What has been escaped."""


Content: TypeAlias = "str | Iterable[Content] | None"


def writable(text: str) -> str:
    return _UNWRITABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def render(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    return Markup(html.escape(writable(content)) if isinstance(content, str) else "".join(map(render, content or ())))


def tag(element: str, /, *content: Content, **attributes: str | float | None) -> Markup:
    """An attribute's underscores become hyphens, but for a last one, as in `class_`. None leaves it out."""
    spelt = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{render(value if isinstance(value, str) else f"{round(value, 2):g}")}"'
        for key, value in attributes.items()
        if value is not None
    )
    end = "" if element in ("meta", "input", "link", "img") else f"</{element}>"
    return Markup(f"<{element}{spelt}>{render(content)}{end}")


def data_script(name: str, value: object) -> Markup:
    return tag("script", Markup(json.dumps(value).replace("<", "\\u003c")), type="application/json", id=name)


def page(title: str, body: Content, *assets: str, style: Markup | None = None) -> bytes:
    """One file, with these style sheets and scripts inside it. `style` has rules for this page alone."""

    def included(suffix: str) -> list[Markup]:
        folder = resources.files("seq2seq.plots") / "assets"
        return [Markup((folder / name).read_text("utf-8")) for name in ("page.css", *assets) if name.endswith(suffix)]

    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", title),
        tag("style", included(".css"), style),
    )
    scripts = [tag("script", script) for script in included(".js")]
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', body, scripts), lang='en')}\n".encode()
