"""How placeholders look in text that does not say what kind of format string it is.

Every repeat here is possessive or bounded, and ends before the sign that could begin another match. That keeps the
search linear in the length of the text.
"""

import re

_NUMBER = r"(?:\d++|\*(?:\d++\$)?)"
_PRINTF = rf"[-+#0']*+(?:,(?=[\d.]*+[dif]))?{_NUMBER}?(?:\.{_NUMBER}?)?(?:hh|ll|[hlLqjzt])?(?:[A-Za-z@]|<PRI\w++>)"

# These stand for a character rather than a value, or are not language at all. A translator may add or drop them.
_LITERALS = (
    r"%%",
    r"&(?!amp;|quot;|apos;)(?:[A-Za-z]++|#\d++|#x[\dA-Fa-f]++);",
    r"(?:[^\w\s%{}<>$&@\x00]|\d){64,}+",  # a rule of dashes, a row of digits, or a heap of accents
)
_VARIABLES = (
    r"%[A-Za-z_]\w++%(?![\w(%])",  # Symfony, Windows
    r"%[A-Z][A-Z\d_]{3,}+(?![a-z])",  # LibreOffice
    r"%L(?:\d{1,2}|n)",  # Qt; it must come before printf's, which would take the L for a modifier
    r"%(?:\d++\$)?#@\w++@",  # Apple's string catalogues
    rf"%(?:\([^()%]*+\)|\d++\$|\[\d++\]|[-+#0-9.]*+<(?!PRI)\w++>)?{_PRINTF}",  # C, Python, Java, Go, Ruby
    r"%\d++",  # Qt, KDE
    r"\{\{\{[^{}]*+\}\}\}|\$?\{\{[^{}]*+\}\}|\{%[^{}]*%\}|<%[^<>]*%>",  # Handlebars, Twig, Django, ERB
    r"\$\{[^{}\s]*+\}|\$\([\w.:-]++\)|\$[A-Za-z_]\w*+(?:\$(?![\w{(]))?",  # the shell, make, MSBuild, browser extensions
    r"(?<!\w)@[A-Za-z_]\w*+@",  # Autoconf, CMake, Meson
    r"[%#]?\{[\w.\[\]-]*+(?:![rsa])?(?:[:,](?:[^{}]|\{\w*+\})*+)?\}",  # Python, .NET, Java, Ruby
    r"\{ ?\$[\w.-]++ ?\}",  # Fluent, Smarty, Closure
    r"&[A-Za-z]++\.[\w.]++;",  # Mozilla's entities
    r"</?[A-Za-z\d][\w:.-]*+(?:\s[^<>]*+)?/?>",
    "[\ufdd0-\ufdee]",  # our own markers
)

LITERAL = re.compile("|".join(_LITERALS))
USUAL = re.compile("|".join((*_LITERALS, *_VARIABLES)))
# A nameless placeholder, such as `%s` or `{}`, takes the next value in turn.
NAMELESS = re.compile(rf"%(?!Ln){_PRINTF}|\{{(?:[!:].*)?\}}")
NAMED_DIRECTIVE = re.compile(r"%(?:\(\w++\)|\d++\$|<\w++>)[^*]++|%L?\d++%?|%Ln|[$%]?\{\w[^{}]*+\}|\$\w++")
# ICU's plural and select are small programs with text inside, which cannot be masked.
CHOICE = re.compile(r"\{\s*+\w++\s*+,\s*+(?:plural|select|selectordinal|choice)\s*+,")
