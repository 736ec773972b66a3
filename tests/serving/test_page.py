"""The page, in a real browser and by the keyboard."""

import re

from helpers import ROOT, needs, program
from seq2seq.inference.warning_codes import WarningCode
from servers import serving

MARKUP = '<img src=x onerror="document.title=1"> & <b>'


def test_each_warning_has_words():
    script = (ROOT / "seq2seq/serving/static/page.js").read_text("utf-8")
    assert set(re.findall(r'^  (\w+): "', script, re.M)) == set(WarningCode)


def test_translating_and_correcting(trained, tmp_path):
    needs("playwright")
    from playwright.sync_api import expect, sync_playwright

    (keys := tmp_path / "keys").write_text("sesame")
    options = "--corrections", tmp_path / "corrections.jsonl", "--api-key-file", keys
    with serving(trained, *options) as server, sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        browser, problems = playwright.chromium.launch(executable_path=program("chromium")), []
        page = browser.new_page(viewport={"width": 360, "height": 740})
        page.on("request", lambda request: request.url.startswith((server.url, "data:")) or problems.append(request))
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(server.url)
        expect(page.locator("#pair")).to_have_text("English → German")
        source, translation, status = (page.locator(name) for name in ("#source", "#translation", "#status"))

        page.keyboard.type("one five two")
        expect(status).to_contain_text("Enter a valid key")
        page.locator("#key").fill("sesame")
        expect(translation).to_have_value("eins fünf zwei")
        expect(page.locator("#confidence")).to_contain_text("%")
        assert page.locator("#alternatives button").count() == 3
        page.locator("#source-words button").first.focus()
        page.keyboard.press("ArrowRight")
        expect(page.locator("#link")).to_have_text("five gave fünf")

        source.fill(MARKUP + "x" * 200)
        expect(page.locator("#source-words")).to_contain_text(MARKUP)
        expect(page.locator("#warnings li").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        source.focus()
        for key in ("Tab", "Control+A", "Delete"):
            page.keyboard.press(key)
        page.keyboard.insert_text(correction := f"שלום {MARKUP}")
        page.keyboard.press("Control+Enter")
        expect(status).to_contain_text("Saved")
        assert translation.evaluate("one => getComputedStyle(one).direction") == "rtl"
        assert server.translate(source.input_value(), api_key="sesame")["translatedText"] == correction
        assert (page.locator("img, b").count(), page.title(), problems) == (0, "s2s", [])
