"""The network's page in a browser: the reader keeps their place, and nothing happens that they did not ask for."""

import itertools
import re

import pytest

from helpers import s2s
from properties import for_random_cases

WIDTHS = [1280, 390]
MODELS = {
    "transformer": ["model.preset=tiny"],
    "lstm": ["model.encoder=bilstm", "model.decoder=lstm", "model.dim=16"],
    "language": ["task=lm", "model.dim=16"],
}
ATTENTION = "decoder/layers.0/cross_attention_residual"

_BOXES = """() => Object.fromEntries([...document.querySelectorAll(".box")].map(box => {
  const bounds = element => element.getBoundingClientRect().toJSON();
  return [box.querySelector("title").textContent, {
    ...bounds(box.querySelector("rect")),
    heading: bounds(box.querySelector(".heading")),
    open: box.getAttribute("aria-expanded"),
    lines: [...box.querySelectorAll("text:not(.sign)")].map(text => text.textContent),
  }];
}))"""
_SCROLL_TO = """([name, block]) => [...document.querySelectorAll(".box")]
  .find(box => box.querySelector("title").textContent === name)
  .querySelector(".heading").scrollIntoView({block, inline: "center"})"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    for kind, settings in MODELS.items():
        s2s("visualize", *(f"--set={setting}" for setting in settings), "--output", folder / f"{kind}.html")
    return {kind: folder / f"{kind}.html" for kind in MODELS}


def boxes(page):
    """Return where each box is on the screen, and what it says, by its name."""
    return page.evaluate(_BOXES)


def middle(bounds):
    return bounds["x"] + bounds["width"] / 2, bounds["y"] + bounds["height"] / 2


def holds(bounds, point):
    return 0 <= point[0] - bounds["x"] <= bounds["width"] and 0 <= point[1] - bounds["y"] <= bounds["height"]


def in_view(page, name):
    return holds(page.locator("main").bounding_box(), middle(boxes(page)[name]["heading"]))


def choose_depth(page, depth):
    page.mouse.click(*middle(page.locator(f"[data-depth='{depth}']").bounding_box()))


def click_heading(page, name, block="nearest"):
    page.evaluate(_SCROLL_TO, [name, block])
    pointer = middle(boxes(page)[name]["heading"])
    page.mouse.click(*pointer)
    return pointer


def sides(found):
    """Return the pairs (left, right) of the boxes that stand side by side."""
    return {
        (one, other)
        for (one, a), (other, b) in itertools.permutations(found.items(), 2)
        if a["right"] <= b["left"] and a["top"] < b["bottom"] and b["top"] < a["bottom"]
    }


def test_the_source_stays_left_of_the_target(pages, open_page):
    page = open_page(pages["transformer"])
    for depth, name in itertools.product([1, 2, 5], ["encoder", "decoder"]):
        choose_depth(page, depth)
        before = sides(boxes(page))
        click_heading(page, name)
        assert any(left == "encoder" and right.startswith("target") for left, right in before & sides(boxes(page)))


@pytest.mark.parametrize(("kind", "width"), [("transformer", 1280), ("transformer", 390), ("lstm", 390)])
def test_any_box_stays_under_the_pointer_and_no_two_swap_sides(kind, width, pages, open_page):
    page = open_page(pages[kind], width)

    def check(chance):
        choose_depth(page, chance.randint(1, 4))
        seen = sides(boxes(page))
        for _ in range(5):
            name, box = chance.choice([item for item in boxes(page).items() if item[1]["open"]])
            pointer = click_heading(page, name, chance.choice(["start", "center", "end"]))
            after = boxes(page)
            assert after[name]["open"] != box["open"]
            assert holds(after[name]["heading"], pointer)
            seen |= sides(after)
            assert not any((right, left) in seen for left, right in seen)

    for_random_cases(3, check)


def test_a_second_click_on_the_same_spot_closes_the_box_again(pages, open_page):
    page = open_page(pages["transformer"])
    for edge, inset in (("left", 3), ("right", -3)):
        choose_depth(page, 1)
        box = boxes(page)["decoder"]
        for expected in ("true", "false"):
            page.mouse.click(box[edge] + inset, box["top"] + 12)
            assert boxes(page)["decoder"]["open"] == expected


@pytest.mark.parametrize("width", WIDTHS)
def test_a_box_that_is_closed_from_far_below_comes_into_view(width, pages, open_page):
    page = open_page(pages["transformer"], width)
    choose_depth(page, 5)
    page.locator(".heading", has_text=re.compile("^encoder$")).evaluate("heading => heading.parentElement.focus()")
    page.evaluate(_SCROLL_TO, [ATTENTION, "center"])
    page.keyboard.press("Enter")
    assert (boxes(page)["encoder"]["open"], in_view(page, "encoder")) == ("false", True)


@pytest.mark.parametrize("width", WIDTHS)
def test_another_depth_shows_the_same_part(width, pages, open_page):
    page = open_page(pages["transformer"], width)
    page.evaluate(_SCROLL_TO, [ATTENTION, "center"])
    for depth in (5, 3, 4):
        choose_depth(page, depth)
        assert in_view(page, ATTENTION)
    click_heading(page, ATTENTION)
    for depth, name in ((1, "decoder"), (5, ATTENTION)):
        choose_depth(page, depth)
        assert in_view(page, name)


def test_only_a_heading_closes_a_box_and_a_count_can_be_selected(pages, open_page):
    page = open_page(pages["transformer"])
    before = boxes(page)
    encoder = before["encoder"]
    arrow = middle(next(box for name, box in before.items() if name.startswith("source_embedding")))[0]
    for point in (
        (arrow, encoder["top"] + 12),
        (arrow, encoder["top"] + 40),
        (encoder["x"] + 5, encoder["bottom"] - 20),
    ):
        page.mouse.click(*point)
        assert boxes(page) == before
    for count in ("525,440 parameters", "65,664 parameters"):  # of an open box, and of a closed one
        text = page.get_by_text(count).first.bounding_box()
        page.mouse.move(text["x"] + 1, middle(text)[1])
        page.mouse.down()
        page.mouse.move(text["x"] + text["width"] - 1, middle(text)[1], steps=3)
        page.mouse.up()
        assert (page.evaluate("getSelection().toString()"), boxes(page)) == (count, before)


@pytest.mark.parametrize("first", ["nothing", "a depth", "the title", "a box"])
def test_keys_scroll_whatever_was_clicked(first, pages, open_page):
    page = open_page(pages["transformer"])
    if first == "a depth":
        choose_depth(page, 5)
    elif first == "the title":
        page.locator("h1").click()
    elif first == "a box":
        click_heading(page, "encoder/layers.0/self_attention_residual")
    page.keyboard.press("PageDown")
    page.wait_for_function("() => document.querySelector('main').scrollTop > 200", timeout=10_000)
    assert not in_view(page, "source")


@pytest.mark.parametrize("kind", MODELS)
def test_the_counts_that_are_shown_add_up_to_the_total(kind, pages, open_page):
    def count(lines):
        return sum(int(found[1].replace(",", "")) for line in lines if (found := re.match(r"([\d,]+) param", line)))

    page = open_page(pages[kind])
    total = count([page.locator("header p").text_content()])
    for depth in range(1, page.locator("button").count() + 1):
        choose_depth(page, depth)
        found = boxes(page)
        repeats = {name: int(n[1]) for name, box in found.items() if (n := re.search(r"× (\d+)$", box["lines"][0]))}
        shown = 0
        for name, box in found.items():
            times = next((n for folded, n in repeats.items() if f"{name}/".startswith(f"{folded}/")), 1)
            if box["open"] != "true":
                shown += times * count(box["lines"])
            if name in repeats:
                assert f"{times * count(box['lines']):,} in all" in box["lines"]
        assert shown == total > 0
