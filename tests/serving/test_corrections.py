"""/suggest, and the file that it writes."""

import csv
import http.client
import itertools
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from seq2seq import InputError
from seq2seq.config.settings import CorpusSettings, ReadingSettings
from seq2seq.data.corpus import Corpus, Skips
from seq2seq.data.readers.corrections import Correction
from seq2seq.serving.corrections import Corrections
from servers import serving

ODD = {"=one()": '=1+1,=2;@x,"-3', "one\ttwo": "a\tb ", "one\r\ntwo": "a\r\nb\u2028c", "NA": "<b>&", "é": "e\u0301"}


def suggest(server, q, s, headers=None):
    return server.request("/suggest", {"q": q, "s": s, "source": "en", "target": "de"}, headers)


def pairs_in(path, **languages):
    return [pair[:2] for pair in Corpus(CorpusSettings(path=str(path)), ReadingSettings(**languages)).pairs(Skips())]


def test_a_correction_is_used_at_once_and_after_a_restart(trained, tmp_path):
    path = tmp_path / "corrections.csv"
    with serving(trained, "--corrections", path) as server:
        for source, correction in [("NA", "first"), *ODD.items()]:
            assert suggest(server, source, correction) == (200, {"success": True})
            assert server.translate(source)["translatedText"] == correction
        assert server.translate("NA\nfive six")["translatedText"] == "<b>&\nfünf sechs"
        assert server.translate("<p>NA</p>", format="html")["translatedText"] == "<p>&lt;b&gt;&amp;</p>"
        assert [suggest(server, q, s)[0] for q, s in (("one", " "), (["one"], "a"), ("one", None))] == [400] * 3
        own = server.url.rstrip("/")
        foreign = [
            {"Origin": one} for one in ("http://example.org", "null", "http://127.0.0.1:1", f"{own}.example.org")
        ]
        for headers in (*foreign, {"Sec-Fetch-Site": "cross-site"}):
            assert suggest(server, "one", "forged", headers)[0] == 403
        assert suggest(server, "two", "own", {"Origin": own, "Sec-Fetch-Site": "same-origin"})[0] == 200
        assert suggest(server, "two", "from Weblate", {"Referer": "https://weblate.example.org"})[0] == 200
        assert server.translate([" NA\n", "one two"])["translatedText"] == [" <b>&\n", "a\tb "]
        assert server.stop() == 0
    assert "one" not in server.log.replace(str(path), "")
    with serving(trained, "--corrections", path) as server:
        assert server.translate(list(ODD))["translatedText"] == list(ODD.values())
    assert pairs_in(path)[:2] == [("NA", "<b>&"), ("=one()", ODD["=one()"])]
    for delimiter in ",;\t":
        rows = csv.reader(path.read_bytes().decode().split("\n"), delimiter=delimiter)
        assert not [cell for row in rows for cell in row if re.match(r" *[=+@-]", cell)]


def test_a_kill_under_load_loses_nothing_that_was_acknowledged(trained, tmp_path):
    path, acknowledged, numbers = tmp_path / "corrections.jsonl", [], itertools.count()

    def keep_sending(server):
        with suppress(OSError, http.client.HTTPException):
            for number in numbers:
                assert suggest(server, f"source {number}", "x" * number)[0] == (200 if number else 400)
                acknowledged.append(number)
                if len(acknowledged) >= 100:
                    server.process.kill()

    with serving(trained, "--corrections", path) as server, ThreadPoolExecutor(8) as clients:
        list(clients.map(keep_sending, [server] * 8))
    assert set(pairs_in(path)) >= {(f"source {number}", "x" * number) for number in acknowledged if number}


def test_a_file_of_several_languages_is_read_by_language(tmp_path):
    with closing(Corrections(path := tmp_path / "a.jsonl")) as corrections:
        corrections.add(Correction("en", "de", "dog", "Hund"))
        corrections.add(Correction("en", "fr", "dog", "chien"))
        assert corrections.find([("en", "de")], " dog", exactly=False) == "Hund"
    assert pairs_in(path, target_lang="fr") == [("dog", "chien")]
    assert pairs_in(path, source_lang="de", target_lang="en") == [("Hund", "dog")]
    with pytest.raises(InputError, match="--target-lang"):
        pairs_in(path)


@pytest.mark.parametrize(("cut", "kept"), [(1, ["a", "ü", "c"]), (4, ["a", "c"])])
def test_a_last_line_with_no_end_is_mended(tmp_path, cut, kept):
    first, second, third = (Correction(None, "de", text, "ü") for text in "aüc")
    (path := tmp_path / "a.jsonl").write_bytes(first.to_line() + second.to_line()[:-cut])
    with closing(Corrections(path)) as corrections:
        corrections.add(third)
    assert [source for source, _ in pairs_in(path)] == kept


def test_a_failed_write_leaves_no_trace(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    with closing(Corrections(path := tmp_path / "a.jsonl")) as corrections:
        monkeypatch.setattr(os, "fsync", fail)
        with pytest.raises(OSError, match="No space"):
            corrections.add(Correction("en", "de", "dog", "Hund"))
        assert (path.read_bytes(), corrections.find([("en", "de")], "dog", exactly=True)) == (b"", None)


def test_a_file_of_the_user_is_not_appended_to(tmp_path):
    (path := tmp_path / "pairs.tsv").write_text("dog\tHund")
    with pytest.raises(InputError, match="Name a new file"):
        Corrections(path)
    assert path.read_text() == "dog\tHund"
