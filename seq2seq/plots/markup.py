"""Building HTML and SVG safely. A plain string is always escaped, and only a `Markup` is inserted as it is."""

import html
import json
import re
from collections.abc import Iterable
from importlib import resources
from typing import TypeAlias

_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# A page loads nothing from outside itself, and this Content-Security-Policy makes the browser enforce that.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"


class Markup(str):
    """A string that is already valid HTML, and so must not be escaped again."""


Content: TypeAlias = "str | Iterable[Content] | None"


def writable(text: str) -> str:
    """Replace control characters and lone surrogates, which XML or UTF-8 cannot hold, with U+FFFD."""
    return _UNWRITABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def render(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    return Markup(html.escape(writable(content)) if isinstance(content, str) else "".join(map(render, content or ())))


def tag(element: str, /, *content: Content, **attributes: str | float | None) -> Markup:
    """Return an element with this content. An attribute whose value is None is left out.

    In an attribute's name, a final underscore is dropped and the others become hyphens: `class_`, `aria_label`.
    """
    attribute_text = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{render(value if isinstance(value, str) else f"{round(value, 2):g}")}"'
        for key, value in attributes.items()
        if value is not None
    )
    end = "" if element in ("meta", "input", "link", "img") else f"</{element}>"
    return Markup(f"<{element}{attribute_text}>{render(content)}{end}")


def data_script(name: str, value: object) -> Markup:
    """Embed a value as JSON, for the page's script to read. No string in it can close the element."""
    return tag("script", Markup(json.dumps(value).replace("<", "\\u003c")), type="application/json", id=name)


def page(title: str, body: Content, *assets: str, style: Markup | None = None) -> bytes:
    """Return an HTML file that embeds these style sheets and scripts from assets/. `style` adds further CSS rules."""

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
