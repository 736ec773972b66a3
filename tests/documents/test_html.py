"""Web pages: what is translated, where the tags go, and that the elements stay as a browser's parser finds them."""

import random
import time

import html5lib
import pytest

from helpers import s2s
from seq2seq.documents.html import HtmlPage
from seq2seq.documents.passages import MAX_PASSAGE_CHARACTERS, Translation
from word_for_word import translated


def elements(markup):
    return [element.tag for element in html5lib.parse(markup).iter() if isinstance(element.tag, str)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("<p>a <b>big</b> dog, <a href='x y'>runs</a>.</p>", "<p>A <b>BIG</b> DOG, <a href='x y'>RUNS</a>.</p>"),
        ("<p>\r\n  one\r\n  two &amp; &lt;b&gt;\r\n</p>", "<p>\r\n  ONE TWO &amp; &lt;B&gt;\r\n</p>"),
        ("<img alt='a \"dog\"' src=a.png title=cat>", '<img alt="A &quot;DOG&quot;" src=a.png title="CAT">'),
        ("see <a title='home'>this</a> page", 'SEE <a title="HOME">THIS</a> PAGE'),
        ("call <code>f(<b>x</b>)</code> now", "CALL <code>f(<b>x</b>)</code> NOW"),
        ("<script>a = '<p>b'</script><style>p {}</style>c", "<script>a = '<p>b'</script><style>p {}</style>C"),
        ("<p translate=no title=a>one<p>two", "<p translate=no title=a>one<p>TWO"),
        ("<div translate='NO'>a<p translate=yes>b</p>c</div>", "<div translate='NO'>a<p translate=yes>B</p>c</div>"),
        ("<li class='x notranslate'>a<li>b", "<li class='x notranslate'>a<li>B"),
        ("<pre>a\n b</pre><textarea><b>c</textarea>", "<pre>a\n b</pre><textarea><b>c</textarea>"),
        (
            "\ufeff<title>a</title><meta name=description content=b>",
            '\ufeff<title>A</title><meta name=description content="B">',
        ),
        ("<![if x]>a<!-- b --> c &am", "<![if x]>A <!-- b -->C &amp;AM"),
        ("a <img src=b> c", "A <img src=b> C"),
        ("a <b>b <a href='", "A <b>B <a href='"),
        ("{1} is <kbd>x</kbd>", "{1} IS <kbd>x</kbd>"),
        ("<textarea title=a>b</textarea><?php $a->b ?>c", '<textarea title="A">b</textarea><?php $a->b ?>C'),
        ("a" + "&#x4e2d;" * 200, "A" + "中" * 200),
        ("", ""),
    ],
)
def test_only_the_text_changes(before, after):
    assert translated(HtmlPage(before)) == after


@pytest.mark.parametrize(
    ("markup", "texts"),
    [
        ("<p>A <b>big</b> d<i>o</i>g.<p>Two", ["A big dog.", "Two"]),
        ("Main Street<br>Old Town<br>and more", ["Main Street", "Old Town and more"]),
        ("<a>Home</a> | <a>About us</a>", ["Home", "About us"]),
        ("Run <code>ls</code>. <code>only</code><p><code>x</code> 12", ["Run {1}. {2}"]),
    ],
)
def test_a_sentence_is_one_passage(markup, texts):
    assert [passage.text for passage in HtmlPage(markup).passages] == texts


def test_a_tag_follows_its_word():
    page = HtmlPage("<p>I have <b>seen</b> the old dog.</p>")
    links = [(0, 0), (1, 1), (3, 2), (4, 3), (5, 4), (2, 5)]
    result = page.translated([Translation("Ich habe den alten Hund gesehen.", links)])
    assert result == "<p>Ich habe den alten Hund <b>gesehen</b>.</p>"


def test_a_link_keeps_a_word_even_with_no_alignment():
    page = HtmlPage("Please click <a>here</a> to go on with your work.")
    assert page.translated([Translation("请点击这里继续你的工作。")]).count("<a></a>") == 0
    assert page.translated([Translation("Bitte hier weiter.")]) == "Bitte <a>hier</a> weiter."


def test_the_page_names_its_new_language():
    assert translated(HtmlPage("<html lang=en>a", "pt_BR")) == '<html lang="pt-BR">A'


def test_any_tag_soup_keeps_its_elements():
    chance = random.Random(0)
    names = ["p", "b", "i", "a", "li", "ul", "div", "code", "span translate=no", "br", "img alt='x y'", "h1"]
    pieces = [*(f"<{name}>" for name in names), *(f"</{name.split()[0]}>" for name in names[:9])]
    pieces += ["one ", "two three", " Four. ", "&lt;", "\r\n", "<!-- x -->", "five, ", " < "] * 3
    for _ in range(300):
        markup = "".join(chance.choices(pieces, k=chance.randint(1, 25)))
        result = translated(HtmlPage(markup), reverse=True)
        assert [one for one in pieces[:21] if "alt" not in one and result.count(one) != markup.count(one)] == []
        assert set(elements(result)) == set(elements(markup)), markup


@pytest.mark.parametrize("piece", ["<a ", "<b>x ", "x <code>y</code> ", "word ", "<!--", "<div>", "&", "Good day. "])
def test_a_large_page_has_short_passages_and_takes_linear_time(piece):
    def seconds(count):
        began, page = time.process_time(), HtmlPage(piece * count)
        translated(page)
        assert all(len(passage.text) < 2 * MAX_PASSAGE_CHARACTERS for passage in page.passages)
        return time.process_time() - began

    assert seconds(4000) < 24 * seconds(500) + 0.2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1252"])
def test_the_command_keeps_the_encoding_of_a_page(trained, tmp_path, encoding):
    page = '<meta charset="iso-8859-1">\r\n<!-- € --><p>one <b>five</b> two\r\n<p><img alt="six four">'
    (tmp_path / "a.html").write_bytes(page.encode(encoding))
    result = s2s("test", "--model", trained, "--input", tmp_path / "a.html").stdout_bytes.decode(encoding)
    assert result == '<meta charset="iso-8859-1">\r\n<!-- € --><p>eins <b>fünf</b> zwei\r\n<p><img alt="sechs vier">'
