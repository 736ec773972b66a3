"""Finding placeholders, and putting stand-ins in their place."""

import random

import pytest

from seq2seq.text.placeholders import Placeholders
from seq2seq.text.special_tokens import MARKERS


@pytest.mark.parametrize(
    "placeholder",
    [
        *("%s", "%(name)s", "%1$d", "%-5.2f", "%lld", "%@", "%%", "%1", "%name%", "%{a}", "%<PRIu64>", "${a}", "$a"),
        *(
            "{}",
            "{0}",
            "{0:N2}",
            "{a.b!r}",
            "{{ limit }}",
            "{% if a %}",
            "<b>",
            "</b>",
            "<1>",
            '<a href="%(url)s">',
            "&nbsp;",
        ),
        *("%L1", "%Ln", "%<name>s", "%.f", "%#@name@", "%1$#@name@", "%,d", "%[1]v", "%PRODUCTNAME", "%PATH%"),
        *("$(NAME)", "${a:-b}", "@VERSION@", "$NAME$", "#{a}", "{{{a}}}", "${{ a }}", "{ $a }", "<%= a %>", "&a.b;"),
    ],
)
def test_the_usual_placeholders_are_found_whole(placeholder):
    assert Placeholders().find(f"a {placeholder}, b") == [placeholder]


def test_ordinary_text_has_none():
    assert Placeholders().find("50% of $5 is < 3 & > 2 {or so}, &quot;100 % sure&quot;") == []


@pytest.mark.parametrize("markers", [MARKERS, []])
def test_masking_can_be_undone(markers):
    chance = random.Random(0)
    for _ in range(500):
        text = "".join(
            chance.choices(["a", " ", "7", "102", "%s", "{x}", "<b>", ".", "\ufdd0", "é"], k=chance.randrange(30))
        )
        masked = Placeholders().scan(text).mask(markers)
        assert masked.restore(masked.text) == text
