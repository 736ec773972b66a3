"""The routes, with real clients and with bad ones."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import seq2seq
from helpers import ROOT, needs, s2s, toy_pairs
from servers import serving

LANGUAGES = {"source": "en", "target": "de"}
HEAD = b"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture(scope="module")
def server(trained):
    with serving(trained) as server:
        yield server


def test_many_clients_get_the_translations_of_the_library(server, trained):
    sources = [source for source, _ in toy_pairs(96)]
    with ThreadPoolExecutor(32) as clients:
        answers = list(clients.map(server.translate, sources))
    results = seq2seq.load(trained).search(sources)
    assert [one["translatedText"] for one in answers] == [one.text for one in results]
    assert [one["confidence"] for one in answers] == pytest.approx([one.confidence for one in results], abs=0.002)
    assert [one["warnings"] for one in answers] == [one.warnings for one in results]


def test_a_list_gives_lists_and_a_text_keeps_its_layout(server):
    answer = server.translate([" one two\r\n\nfive six ", "", "four [X12X] two"], source="auto", alternatives=2)
    assert answer["translatedText"][:2] == [" eins zwei\r\n\nfünf sechs ", ""]
    assert answer["translatedText"][2].count("[X12X]") == 1
    assert [len(one) for one in answer["alternatives"][:2]] == [2, 0]
    assert [one["language"] for one in answer["detectedLanguage"]] == ["en"] * 3
    assert server.translate([])["translatedText"] == []


def test_html_and_alignment(server):
    answer = server.translate("<p>one <b>two</b> three</p><code>four</code>", format="html")
    assert answer["translatedText"] == "<p>eins <b>zwei</b> drei</p><code>four</code>"
    assert server.translate("one two\nsix four", alignment=True)["alignment"] == [[0, 0], [1, 1], [2, 2], [3, 3]]


def test_libretranslatepy_and_deep_translator(server):
    needs("libretranslatepy"), needs("deep_translator")
    from deep_translator import LibreTranslator
    from libretranslatepy import LibreTranslateAPI

    client = LibreTranslateAPI(server.url)
    assert client.translate("five six", "en", "de") == "fünf sechs"
    assert client.detect("one two")[0]["language"] == "en"
    assert [(one["code"], one["name"], one["targets"]) for one in client.languages()] == [
        ("en", "English", ["de"]),
        ("de", "German", []),
    ]
    assert LibreTranslator("en", "de", "any", custom_url=server.url).translate("five six") == "fünf sechs"


def test_a_multipart_form(server):
    fields = {"q": "one two", **LANGUAGES}
    body = "".join(f'--b\r\nContent-Disposition: form-data; name="{k}"\r\n\r\n{v}\r\n' for k, v in fields.items())
    _, answer = server.request(
        "/translate", f"{body}--b--\r\n".encode(), {"Content-Type": "multipart/form-data; boundary=b"}
    )
    assert answer["translatedText"] == "eins zwei"


def test_the_spec_has_the_routes(server):
    paths = server.request("/spec")[1]["paths"]
    assert {route: server.request(route, {} if "post" in paths[route] else None)[0] for route in paths} == {
        **dict.fromkeys(("/translate", "/detect"), 400),
        "/suggest": 403,
        **dict.fromkeys(("/languages", "/frontend/settings", "/health"), 200),
    }
    assert server.request("/nowhere")[0] == 404
    assert server.request("/translate")[0] == 405


WRONG_VALUES = {
    "q": [None, 7, {"a": 1}, ["one", 2], [["one"]], "\ud800", "a\0", "x" * 50_001, ["one"] * 1001],
    "source": [None, "fr", 7, ["en"], "\ud800"],
    "target": [None, "fr", "auto", {}, "-"],
    "format": ["pdf", 1],
    "alternatives": [-1, 11, 1.5, "many", True, [1]],
    "alignment": ["yes", [1]],
    "api_key": [7],
}
WRONG_BODIES = [
    *((body, "application/json") for body in (b"{", b"[1]", b"null", b'{"q": "\xff"}', b"[" * 10**5, b"9" * 10**4)),
    *((body, "application/x-www-form-urlencoded") for body in (b"q=%FF&source=en&target=de", b"a=1&" * 1000, b"\xff")),
    *((b"--b\r\nnonsense", kind) for kind in ("multipart/form-data", "multipart/form-data; boundary=b")),
    (b"--b\r\nA: b\r\n\r\nx\r\n--b--\r\n", "multipart/form-data; boundary=b"),
    (b" " * (2**20 + 1), "application/json"),
]


def test_wrong_requests_get_400_and_a_reason(server):
    requests = [({"q": "one", **LANGUAGES, name: one}, {}) for name, many in WRONG_VALUES.items() for one in many]
    for body, headers in [*requests, *((body, {"Content-Type": kind}) for body, kind in WRONG_BODIES)]:
        status, answer = server.request("/translate", body, headers)
        assert (status, list(answer)) == (400, ["error"]), str(body)[:100]


def test_an_entity_that_python_cannot_convert(server):
    assert server.request("/translate", {"q": f"a &#{'1' * 5000};", "format": "html", **LANGUAGES})[0] == 400


def test_a_huge_body_is_refused_before_it_is_sent(server):
    with server.send(HEAD % 10**8) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize(
    "headers",
    [{"Host": "example.org"}, {"Host": "localhost.example.org"}, {"Host": "192.0.2.1"}, {"Host": "a@localhost"}],
)
def test_a_foreign_host_name_is_refused(server, headers):
    assert server.request("/languages", None, headers)[0] == 403


def test_keys_bad_clients_and_a_stop(trained, tmp_path):
    (keys := tmp_path / "keys").write_bytes("\ufeffsesame\r\n\r\nschlüssel\r\n".encode())
    with serving(trained, "--api-key-file", keys, "--allow-host=mt.example.org") as server:
        for key, status in (("sesame", 200), ("schlüssel", 200), ("sesam", 403), (None, 403)):
            assert server.request("/translate", {"q": "one", **LANGUAGES, "api_key": key})[0] == status
        assert server.request("/languages", None, {"Host": "MT.example.org:443"})[0] == 200

        body = json.dumps({"q": "five six\n" * 500, **LANGUAGES, "api_key": "sesame"}).encode()
        server.send(HEAD % len(body) + body).close()
        server.send(b"POST /translate?api_key=sesame&q=five six\xff HTTP/9\r\n\r\n").close()
        with server.send(b"POST /transl"), server.send(HEAD % len(body) + body[:50]) as slow:
            assert server.translate("one two", api_key="sesame")["translatedText"] == "eins zwei"
            server.process.terminate()
            assert b"Stopping" in server.process.stderr.readline()
            slow.sendall(body[50:])
            assert slow.makefile("rb").read().decode().count("fünf sechs") == 500
        assert server.process.wait(120) == 0
        assert server.process.stderr.read() == b""
    assert "sesame" not in server.log


def test_several_models_one_with_several_languages_and_one_with_none():
    samples = ROOT / "tests/formats"
    others = "--model", samples / "v2-t5/adapted", "--model", samples / "v1-0.1.0/word-list"
    with serving(samples / "v2-real-text/captions", *others, languages=()) as server:
        targets = {one["code"]: one["targets"] for one in server.request("/languages")[1]}
        assert targets["en"] == ["de"]
        assert "word-list" in targets["und"]
        assert server.translate("kalo\tN;PL", source="und", target="word-list")["translatedText"] == "kaloen"
        assert server.translate("one", source="en-GB", target="de_AT")["translatedText"]
    saved = json.loads((samples / "v2-languages/words.json").read_text("utf-8"))
    with serving(samples / "v2-languages/words", languages=()) as server:
        answer = server.translate(saved["sources"], source="auto", target=saved["options"]["target_lang"])
        assert answer["translatedText"] == saved["translations"]


def test_what_cannot_be_served_is_refused_at_once(trained):
    needs("aiohttp")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = s2s("serve", "--model", trained, "--port", taken.getsockname()[1], status=2)
    assert "already in use" in result.stderr
    twice = s2s("serve", "--model", trained, "--model", trained / "model", status=2)
    assert "Serve one of them" in twice.stderr
    assert (
        "does not translate" in s2s("serve", "--model", ROOT / "tests/formats/v1-0.1.0/language-model", status=2).stderr
    )
