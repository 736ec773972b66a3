"""The directives of each kind of format string that a PO entry's flags can name.

Where a flag says that a text is a format string, every `%`, `{` or `~` in it begins a directive, so these patterns can
match more than those for unmarked text. When in doubt they take a letter too many, which only leaves that letter
untranslated, whereas a letter too few would break the program. Each pattern runs in linear time.
"""

from collections.abc import Iterable


def _percent(modifiers: str = "(?!)", conversion: str = "(?!)") -> str:
    """Return the pattern of printf's directives, with a language's own modifiers and conversions."""
    return rf"%(?:{modifiers}|[-+ #'.*$0-9])*+(?:{conversion}|(?:hh|ll|[hlLqjzZt])?[A-Za-z]|[^\s\w])?"


_C = _percent("I", r"<PRI\w{1,12}>|wf?\d{1,2}[bBdiouxX]")
_PRINTF = _percent()
_BRACES = r"\{\{|\}\}|\{(?:[^{}]|\{[^{}]*+\})*+\}"
_TILDE = r"~(?:[-+,#vV0-9]|'[\s\S])*+[:@]*+(?:/[^/~]*+/|[\s\S])?"
_NUMBERED = r"%%|%[1-9]"

DIRECTIVES = {
    "c": _C,
    "objc": rf"%(?:\d++\$)?#@\w++@|{_C}",
    "c++": _BRACES,
    "python": _percent(r"(?<=%)\((?:[^()%]|\([^()%]*+\))*+\)"),
    "python-brace": _BRACES,
    "java": r"''|'[{}][^']*+'?|\{(?:[^{}]|\{[^{}]*+\})*+\}",
    "java-printf": _percent("[,(<]", "[tT][A-Za-z]"),
    "csharp": r"\{\{|\}\}|\{[^{}]*+\}",
    "javascript": _C,
    "scheme": _TILDE,
    "lisp": _TILDE,
    "elisp": _PRINTF,
    "librep": _percent(r"\^"),
    "rust": _BRACES,
    "go": _percent(r"\[\d++\]"),
    "ruby": _percent(r"<[^<>%]*+>", r"\{[^{}%]*+\}"),
    "sh": r"\$\{\w++\}|\$\w++",
    "sh-printf": _PRINTF,
    "awk": _PRINTF,
    "lua": _PRINTF,
    "object-pascal": _percent(":"),
    "modula2": _PRINTF,
    "d": _percent(r"[=:,]\??"),
    "ocaml": _percent(conversion="[lnL][diuxXo]"),
    "smalltalk": _NUMBERED,
    "ycp": _NUMBERED,
    "qt": r"%L?\d{1,2}",
    "qt-plural": r"%L?n",
    "kde": r"%\d++",
    "kde-kuit": r"%\d++",
    "boost": rf"%\|[^|%]*+\||%\d++%|{_percent('[_=]', 'T.')}",
    "tcl": _PRINTF,
    "perl": _percent("v|[VI](?=[0-9a-z])"),
    "perl-brace": r"\{\w++\}",
    "php": _percent("'."),
    "gcc-internal": f"%'|{_percent('[qw]')}",
    "gfc-internal": _PRINTF,
}


def directives_for(flags: Iterable[str]) -> str:
    """Return one pattern for the formats that these flags name, or an empty string if they name none."""
    formats = sorted({flag.removesuffix("-format").removeprefix("possible-") for flag in flags if "-format" in flag})
    return "|".join(DIRECTIVES[name] for name in formats if name in DIRECTIVES)
