"""Tokens that are not the user's text: features, the tag of a synthetic source, and markers for placeholders.

They travel inside the text, and a tokenizer that has been trained with one keeps it whole.
"""

import re
from collections.abc import Container, Iterable

# Unicode sets these code points aside for a program's own use.
MARKERS = [chr(code) for code in range(0xFDD0, 0xFDEF)]
SYNTHETIC = "\ufdef"

MARK = re.compile("[\ufdd0-\ufdef]|⟨[^⟨⟩\\s]+⟩")


def with_features(text: str, cells: Iterable[str]) -> str:
    """`go` and `V;PST` give `go⟨V⟩⟨PST⟩`."""
    features = ("_".join(re.findall(r"[^⟨⟩\s]+", feature)) for cell in cells for feature in cell.split(";"))
    return text.strip() and text.strip() + "".join(f"⟨{feature}⟩" for feature in features if feature)


def lemma(source: str) -> str:
    """Without its features."""
    return source.partition("⟨")[0] or source


def without_marks(text: str, marks: Container[str]) -> str:
    """Remove these marks from the text. Anything else that looks like a mark stays."""
    return MARK.sub(lambda found: "" if found[0] in marks else found[0], text)
