import pytest

import seq2seq
from helpers import needs, program, toy_config, toy_pairs, write_lines


@pytest.fixture(scope="session")
def graphviz():
    return program("dot")


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running, which must end before other modules' tests start their own."""
    needs("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def open_page(browser):
    """Opens a file with no network. The test fails if the page asks for anything else, or reports an error."""
    context, problems = browser.new_context(offline=True), []

    def open_page(path, width=1280):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("request", lambda request: request.url.startswith((path.as_uri(), "data:")) or problems.append(request))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert problems == []


@pytest.fixture(scope="session")
def language_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("language")
    text = write_lines(folder / "text.txt", [source for source, _ in toy_pairs(100)])
    settings = {
        "task": "lm",
        "data": {"train": str(text), "valid": str(text), "tokenizer": "char"},
        "train__checkpoint_every": 10,
    }
    return seq2seq.train(toy_config(folder, model={"decoder": "gru", "dim": 16, "context": 16}, **settings)).path
