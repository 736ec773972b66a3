"""What the tests of PO and XLIFF files share. Whatever `fill` writes is checked against its format's rules."""

import codecs
import os
import re
import shutil
import subprocess

import pytest
from lxml import etree

from helpers import s2s

GERMAN = "nplurals=2; plural=n != 1"
RUSSIAN = "nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2"

_BREAK = r"(?:\r?\n[ \t]*)?"
NOTE = re.compile(
    r"# s2s: confidence .*\n"
    rf'|<(\w+:)?notes><(\w+:)?note category="s2s">[^<]*</[\w:]+></[\w:]+>{_BREAK}'
    rf'|{_BREAK}<(\w+:)?note (from|category)="s2s">[^<]*</[\w:]+>'
)

STATES_IN_1 = {"new", "translated", "signed-off", "final", "needs-translation", "needs-review-translation", None}
STATES_IN_2 = {"initial", "translated", "reviewed", "final", None}


def header(charset="UTF-8", plurals=GERMAN):
    rule = f'"Plural-Forms: {plurals};\\n"\n' if plurals else ""
    return f'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset={charset}\\n"\n{rule}\n'


def xliff_1(units, declaration=""):
    return (
        f'{declaration}<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2"><file original="a" '
        f'datatype="plaintext" source-language="en" target-language="de"><body>{units}</body></file></xliff>'
    )


def xliff_2(units, languages='srcLang="en" trgLang="de"'):
    namespace = "urn:oasis:names:tc:xliff:document:2.0"
    return f'<xliff xmlns="{namespace}" version="2.0" {languages}><file id="f">{units}</file></xliff>'


def before_and_after(template):
    """«a|b» is a before filling, and b after."""
    return [re.sub(r"«(.*?)\|(.*?)»", side, template, flags=re.S) for side in (r"\1", r"\2")]


def fill(model, path, content, *options, keep_notes=False):
    """Return the filled file's path, and the log. The notes, whose numbers depend on the weights, are taken out."""
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    result = s2s("test", "--model", model, "--input", path, "--output", output := path.with_stem("filled"), *options)
    if path.suffix == ".po":
        checked = msgfmt(output)
        assert checked.returncode == 0, checked.stderr.decode(errors="replace")
    else:
        check_xliff(path, output)
    if not keep_notes:
        content = output.read_bytes()
        encoding = "utf-16" if content.startswith(codecs.BOM_UTF16) else "latin-1"  # Either gives the same bytes back.
        output.write_bytes(NOTE.sub("", content.decode(encoding)).encode(encoding))
    return output, result.stderr


def msgfmt(path):
    """Check the file, fuzzy entries too, and compile it to a .mo file beside it."""
    if not shutil.which("msgfmt") and not os.environ.get("CI"):
        pytest.skip("needs GNU gettext")
    # gettext takes no byte order mark, though Windows editors write one and we keep it.
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    return subprocess.run(
        ["msgfmt", "-c", "-f", "-o", path.with_suffix(".mo"), "-"], input=content, capture_output=True
    )


def check_xliff(before, after):
    """Check what the specifications require of an agent that adds targets."""
    old, new = (etree.parse(path).getroot() for path in (before, after))
    if new.get("version") != "1.2" and new.find(".//{*}target") is not None:
        assert re.fullmatch(r"[a-zA-Z]{2,8}(-[a-zA-Z0-9]{1,8})*", new.get("trgLang"))
    holders = "{*}trans-unit", "{*}segment", "{*}ignorable"
    for was, now in zip(old.iter(*holders), new.iter(*holders), strict=True):
        assert [_exact(one) for one in now if not _is_ours(one)] == [_exact(one) for one in was if not _is_ours(one)]
        if _exact(now) != _exact(was):
            _check_target(now)
    for unit in new.iter("{*}unit"):
        started = []
        for code in (
            code for target in unit.iter("{*}target") for code in target.iter("{*}sc", "{*}sm", "{*}ec", "{*}em")
        ):
            if code.get("startRef"):
                started.remove(code.get("startRef"))
            elif code.get("isolated") != "yes":
                started.append(code.get("id"))
        assert started == []


def _is_ours(element):
    return _name(element) == "target" or "s2s" in (element.get("from"), element.get("origin"))


def _check_target(holder):
    names = [_name(child) for child in holder]
    start = ["source", "seg-source", "target"] if "seg-source" in names else ["source", "target"]
    assert names[: len(start)] == start
    assert names.count("target") == 1
    source, target = holder[len(start) - 2], holder[len(start) - 1]
    if _name(holder) == "trans-unit":
        assert target.get("state") in STATES_IN_1
    else:
        assert holder.get("state") in STATES_IN_2
        assert holder.get("state") or not holder.get("subState")
        assert set(target.attrib) <= {f"{{http://www.w3.org/XML/1998/namespace}}{name}" for name in ("lang", "space")}
    # Each inline element is there once, with its attributes. Codes and protected text have their content too.
    assert sorted(map(_inline, target.iterdescendants("*"))) == sorted(map(_inline, source.iterdescendants("*")))


def _inline(element):
    translatable = _name(element) in ("g", "pc", "mrk") and not {"no", "protected"} & set(element.attrib.values())
    return _name(element), sorted(element.items()), "" if translatable else "".join(element.itertext())


def _exact(element):
    return etree.tostring(element, with_tail=False)


def _name(element):
    return etree.QName(element).localname if isinstance(element.tag, str) else "comment"
