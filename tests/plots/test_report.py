import json
import random
import re
import shutil

import pytest
from lxml import html

import seq2seq
from helpers import checkpoint_steps, events, s2s, toy_config, toy_pairs, write_tsv
from seq2seq.plots.charts import Axis, Line, line_chart

MARKED = "<script>alert(1)</script> &amp; 猫"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two that differ in their learning rate, with markup in their text and in one's name."""
    folder = tmp_path_factory.mktemp("runs")
    valid = write_tsv(folder / "marked.tsv", [(MARKED, "eins"), *toy_pairs(5)])
    shared = {"data__valid": valid, "train__checkpoint_every": 5, "train__keep_checkpoints": 2}
    rates = {"a&amp;b": 0.01, "second": 0.002}
    configs = (toy_config(folder, output=folder / n, train__learning_rate=r, **shared) for n, r in rates.items())
    return [seq2seq.train(config).path for config in configs]


def report(tmp_path, *runs):
    s2s("report", *runs, "--output", tmp_path / "report.html")
    return html.parse(tmp_path / "report.html").getroot()


def rows(page, kind):
    return [[cell.text_content() for cell in row] for row in page.xpath(f"//table[@class='{kind}']//tr")]


def tips(page, title):
    return page.xpath(f"//svg[@aria-label='{title}'][@class='by-step']//title/text()")


def handmade(folder, *lines):
    folder.mkdir(parents=True)
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder


def test_it_says_what_the_runs_recorded(runs, tmp_path):
    page = report(tmp_path, *runs)
    header, *summaries = rows(page, "numbers")
    for run, summary in zip(runs, summaries, strict=True):
        best = int(re.search(r"best model, of step (\d+)", (run / "train.log").read_text("utf-8"))[1])
        (scores,) = (event for event in events(run, "valid") if event["step"] == best)
        shown = dict(zip(header, summary, strict=True))
        assert shown["Run"].startswith(f"{run.name} finished by max_steps")
        assert [shown[key] for key in ("Steps", "Best step", "Loss")] == ["20", str(best), f"{scores['loss']:.3f}"]
        assert {f"{run.name}: {e['lr']:.4g} at step {e['step']}" for e in events(run, "train")} <= set(
            tips(page, "Learning rate")
        )
    kept = page.xpath("(//details)[1]//td[contains(., 'checkpoints/')]/../td[1]/text()")
    assert [*map(int, kept)] == checkpoint_steps(runs[0])
    assert rows(page, "differences") == [["Setting", "a&amp;b", "second"], ["train.learning_rate", "0.01", "0.002"]]
    assert [len(group) for group in page.find_class("pair")] == [4, 4, 4]


def test_in_a_browser(runs, tmp_path, open_page):
    report(tmp_path, *runs)
    page = open_page(tmp_path / "report.html")
    assert (page.locator("dd").first.text_content(), page.locator("script").count()) == (MARKED, 0)
    assert page.locator("figcaption b").all_text_contents() == ["Loss", "BLEU", "Learning rate", "Speed"]
    for label, unit in (("time", "seconds"), ("target tokens", "tokens"), ("steps", "step")):
        page.get_by_label(label, exact=True).check()
        assert (
            page.locator("svg[role]:visible").evaluate_all("all => all.map(svg => svg.classList[0])")
            == [f"by-{unit}"] * 5
        )
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_language_model(language_run, runs, tmp_path):
    page = report(tmp_path, language_run)
    assert page.xpath("//figcaption/b/text()") == ["Loss", "Perplexity", "Learning rate", "Speed"]
    first = page.xpath("//dl[@class='prose']//dd/text()")[0]
    assert len(first) > 100
    assert first in (language_run / "samples/step-10.txt").read_text("utf-8")
    header, language, translation = rows(report(tmp_path, language_run, runs[0]), "numbers")
    assert language[header.index("BLEU")] == translation[header.index("Perplexity")] == "–"


def test_speed_splits_and_skips(tmp_path):
    run = handmade(
        tmp_path / "run",
        {"event": "train", "step": 10, "loss": 3, "tokens": 1000, "seconds": 2},
        *({"event": "split", "step": step, "factor": 4} for step in (11, 12)),
        {"event": "skip", "step": 15, "reason": "<out> of memory"},
        {"event": "later", "step": 16, "unknown": [1]},
        {"event": "train", "step": 20, "loss": 2, "tokens": 1600, "seconds": 5},
    )
    page = report(tmp_path, run)
    assert tips(page, "Speed") == ["run: 500 at step 10", "run: 200 at step 20"]
    assert tips(page, "Checkpoints, splits and skips")[-1] == "Step 15: skipped: <out> of memory"
    assert page.xpath("string(//summary)").endswith("2 × split 4 ways; 1 × skipped: <out> of memory")


def test_a_run_that_diverged_or_learned_perfectly(tmp_path):
    extremes = {1: (700, 1e304), 2: (-1e-8, 1)}
    lines = ({"event": "valid", "step": n, "loss": loss, "perplexity": value} for n, (loss, value) in extremes.items())
    page = report(tmp_path, handmade(tmp_path / "run", *lines))
    assert tips(page, "Loss") == ["run: 700 at step 1", "run: 0 at step 2"]
    assert tips(page, "Perplexity") == ["run: 1e+99 at step 1", "run: 1 at step 2"]


def test_runs_of_one_name_are_told_apart_and_may_be_empty(tmp_path):
    both = [handmade(tmp_path / name / "run") for name in "ab"]
    assert [row[0].strip() for row in rows(report(tmp_path, *both, both[0]), "numbers")[1:]] == ["a/run", "b/run"]


def test_a_run_that_was_copied_through_windows_while_it_wrote(runs, tmp_path):
    copy = shutil.copytree(runs[1], tmp_path / "second")
    for name in ("metrics.jsonl", "train.log", "config.yaml"):
        (copy / name).write_text((copy / name).read_text("utf-8"), "utf-8-sig", newline="\r\n")
    with (copy / "metrics.jsonl").open("a") as file:
        file.write('{"event": "tra')
    assert html.tostring(report(tmp_path, copy)) == html.tostring(report(tmp_path, runs[1]))


def test_refusals(runs, tmp_path):
    def refusal(*folders, name="report.html"):
        return s2s("report", *folders, "--output", tmp_path / name, status=2).stderr

    assert "has no metrics.jsonl" in refusal(runs[0] / "model")
    assert "does not exist" in refusal(tmp_path / "absent")
    assert "ends in .html" in refusal(runs[0], name="metrics.jsonl")
    assert "limit of 40" in refusal(*(tmp_path / str(number) for number in range(41)))
    assert "line 1 is not an event: loss" in refusal(
        handmade(tmp_path / "run", {"event": "train", "step": 1, "loss": "x"})
    )
    assert not (tmp_path / "report.html").exists()


def test_any_curve_stays_inside_its_chart():
    chance = random.Random(0)
    for _ in range(150):
        count, scale, spread = (
            chance.choice([1, 2, 30, 600]),
            10 ** chance.uniform(-9, 12),
            chance.choice([0, 1e-9, 1, 30]),
        )
        values = [chance.choice([scale, scale, 0]) * 2 ** (spread * chance.random())] * (not spread) * count
        values = values or [scale * 2 ** (spread * chance.random()) for _ in range(count)]
        axis = Axis(chance.choice(["step", "seconds"]), (count - 1) * 10 ** chance.randrange(6))
        line = Line(0, "", [axis.end * place / count for place in range(count)], values)
        chart = html.fromstring(line_chart("", [line], axis, chance.random() < 0.5))
        heights = [float(y) for y in chart.xpath("//circle/@cy")]
        assert len(heights) == min(count, 260)
        assert 9.9 <= min(heights) <= max(heights) <= 212.1
        labels = chart.xpath("//text[@text-anchor='end']/text()")
        assert 2 <= len(labels) == len(set(labels)) <= 8
