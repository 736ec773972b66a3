import json
import random
import re
import shutil
import signal

import pytest
from lxml import html

import seq2seq
from helpers import ROOT, changed, checkpoint_steps, events, s2s, toy_config, toy_pairs, write_lines, write_tsv
from properties import for_random_cases
from seq2seq.plots.charts import Axis, Line, line_chart
from seq2seq.training.metrics import Metrics

MARKED = "<script>alert(1)</script> &amp; 猫"
LONG = (" ".join(["one two"] * 30) + " six", " ".join(["eins zwei"] * 30) + " sechs")
THREE_FILES = ("metrics.jsonl", "config.yaml", "run.json")
RELEASED = ROOT / "tests/formats/v1-0.1.0"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two that differ in their learning rate, with markup in their text and in one's name."""
    folder = tmp_path_factory.mktemp("runs")
    valid = write_tsv(folder / "marked.tsv", [(MARKED, "eins"), *toy_pairs(3), LONG, *toy_pairs(1, seed=5)])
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


def copied(run, folder, *names, first_release=False):
    """Copy these files of a run. The first release wrote no summary events."""
    folder.mkdir(parents=True)
    for name in names:
        text = (run / name).read_text("utf-8")
        if first_release:
            text = re.sub(r'^\{"event": "summary".*\n', "", text, flags=re.M)
        (folder / name).write_text(text, "utf-8")
    return folder


def summary_of(page):
    header, row = rows(page, "numbers")
    return dict(zip(header, row, strict=True))


def verdict(tmp_path, *runs):
    return report(tmp_path, *runs).xpath("string(//p[@class='verdict'])")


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
    first = page.xpath("//dl[@class='generated']//dd/text()")[0]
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
    for name in THREE_FILES:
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


def test_a_long_sample_is_whole(runs, tmp_path):
    assert set(LONG) <= set(report(tmp_path, runs[0]).xpath("//dd/text()"))


@pytest.mark.parametrize(
    ("name", "model", "score"),
    [
        ("transformer", "Transformer of", ("BLEU", "92.12")),
        ("lstm", "BiLSTM to LSTM", ("BLEU", "100.00")),
        ("word-list", " layers, dim ", ("Exact, %", "100.00")),
        ("language-model", "language model", ("Perplexity", "2.61")),
    ],
)
def test_a_run_of_the_first_release(name, model, score, tmp_path):
    page = report(tmp_path, RELEASED / name)
    shown = summary_of(page)
    assert shown["Run"].startswith(f"{name} finished by max_steps")
    assert model in shown["Run"]
    assert (shown["Best step"], shown["Steps"], shown[score[0]]) == ("600", "600", score[1])
    assert len(tips(page, "Learning rate")) == 3
    assert bool(page.find_class("generated")) == (name == "language-model")


def test_the_log_is_not_read(runs, tmp_path):
    copy = shutil.copytree(runs[1], tmp_path / "second")
    (copy / "run.json").unlink()
    with_log = html.tostring(report(tmp_path, copy))
    (copy / "train.log").unlink()
    assert html.tostring(report(tmp_path, copy)) == with_log


def test_a_run_that_is_stopped_and_resumed(tmp_path, monkeypatch):
    config, statuses = toy_config(tmp_path, train__max_steps=4, train__log_every=1), []
    write = Metrics.write

    def status():
        return report(tmp_path, config["output"]).xpath("string(//table[@class='numbers']//small)")

    def write_and_interrupt(self, event, step, **values):
        write(self, event, step, **values)
        if (event, step) == ("train", 2):
            signal.raise_signal(signal.SIGINT)
        elif (event, step) == ("train", 3):
            statuses.append(status())

    monkeypatch.setattr(Metrics, "write", write_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        seq2seq.train(config)
    statuses.append(status())
    seq2seq.train(config)
    assert [*statuses, status()] == ["stopped", "not finished", "finished by max_steps"]


@pytest.mark.parametrize("first_release", [False, True])
def test_three_files_give_the_same_summary_as_the_whole_folder(first_release, runs, language_run, tmp_path):
    for run, metric in ((runs[0], "BLEU"), (language_run, "loss")):
        bare = summary_of(report(tmp_path, copied(run, tmp_path / run.name, *THREE_FILES, first_release=first_release)))
        assert bare == summary_of(report(tmp_path, run))
        assert (bare["Best by"], bare["Best step"].isdecimal()) == (metric, True)


@pytest.mark.parametrize(("metric", "step"), [("bleu", "30"), ("chrf", "10"), ("accuracy", "20"), ("loss", "40")])
def test_the_best_step_follows_from_the_scores_as_in_training(metric, step, tmp_path):
    """Between equal scores the lower loss wins, and then the earlier step."""
    scores = {10: (5, 50, 0, 4), 20: (9, 40, 0.5, 3), 30: (9, 30, 0.1, 2), 40: (8, 20, 0.1, 1), 50: (9, 20, 0.1, 2)}
    keys = ("bleu", "chrf", "accuracy", "loss")
    lines = ({"event": "valid", "step": n, **dict(zip(keys, row, strict=True))} for n, row in scores.items())
    run = handmade(tmp_path / "run", *lines)
    (run / "config.yaml").write_text(f"train: {{metric: {metric}}}")
    shown = summary_of(report(tmp_path, run))
    assert (shown["Best step"], shown["chrF"]) == (step, f"{scores[int(step)][1]:.2f}")


def test_a_run_with_no_validation_set(tmp_path):
    run = seq2seq.train(toy_config(tmp_path, data__valid="none", train__max_steps=2)).path
    shown = summary_of(report(tmp_path, copied(run, tmp_path / "bare/run", *THREE_FILES)))
    assert (shown["Best step"], shown["Best by"]) == ("2", "training loss")
    assert shown == summary_of(report(tmp_path, run))


def test_a_report_does_without_the_config(runs, language_run, tmp_path):
    for run in (runs[0], language_run):
        copy = copied(run, tmp_path / run.name, *THREE_FILES)
        (copy / "config.yaml").write_text("")
        bare, whole = report(tmp_path, copy), report(tmp_path, run)
        assert summary_of(bare) == summary_of(whole)
        assert bare.xpath("//dd[@dir]/text()") == whole.xpath("//dd[@dir]/text()") != []


def test_metrics_that_were_cut_off_anywhere_and_maybe_appended_to(runs, tmp_path):
    copy = copied(runs[0], tmp_path / "run", "config.yaml")
    content = (runs[0] / "metrics.jsonl").read_bytes()
    later = b"".join(b'{"event": "train", "step": %d, "lr": 0.5}\n' % step for step in (21, 22))

    def check(chance):
        cut, appended = content[: chance.randint(0, len(content))], chance.choice([b"", later, bytes(5) + later])
        cut = cut.removesuffix(b"}") if appended else cut
        (copy / "metrics.jsonl").write_bytes(cut + appended)
        steps = [int(step) for step in re.findall(rb'"train", "step": (\d+)[^{}]*\}', cut + appended)]
        assert [int(tip.split()[-1]) for tip in tips(report(tmp_path, copy), "Learning rate")] == steps

    for_random_cases(25, check)


def test_a_finished_run_whose_metrics_were_cut_off_says_so(runs, tmp_path):
    copy, whole = shutil.copytree(runs[1], tmp_path / "second"), summary_of(report(tmp_path, runs[1]))
    (copy / "metrics.jsonl").write_bytes((copy / "metrics.jsonl").read_bytes()[:200])
    page = report(tmp_path, copy)
    assert "some events are missing" in page.text_content()
    assert all(summary_of(page)[key] == whole[key] for key in ("Steps", "Best step", "BLEU", "Loss"))


@pytest.fixture(scope="module")
def validated(tmp_path_factory):
    """Runs by their validation text. `other` has another text under the name that `first` has."""
    folder, pairs = tmp_path_factory.mktemp("validated"), toy_pairs(6, seed=1)
    config = toy_config(folder, train__max_steps=1)
    (folder / "saved.csv").write_text("".join(f"{a},{b}\r\n" for a, b in reversed(pairs)), "utf-8-sig", newline="")
    settings = {
        "first": {},
        "renamed": {"data__valid": write_tsv(folder / "renamed.tsv", pairs)},
        "resaved": {"data__valid": folder / "saved.csv"},
        "characters": {"data__tokenizer": "char"},
        "held-out": {"data__valid": None},
        "held-out-too": {"data__valid": None, "seed": 7},
        "other": {},
    }
    for name, own in settings.items():
        write_tsv(folder / "valid.tsv", toy_pairs(6, seed=2) if name == "other" else pairs)
        seq2seq.train(changed(config, output=folder / name, **own))
    return folder


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("first renamed resaved", "Scores are comparable: the runs were validated on the same text."),
        ("held-out held-out-too", "Scores are comparable: the runs were validated on the same text."),
        ("first other", "Scores are not comparable: the runs were validated on 2 different texts."),
        ("first other renamed held-out", "3 different texts. first and renamed share one."),
        ("first characters", "Scores are comparable, except for the loss"),
    ],
)
def test_one_line_says_whether_scores_are_comparable(names, expected, validated, tmp_path):
    bare = [copied(validated / name, tmp_path / name, *THREE_FILES) for name in names.split()]
    assert expected in verdict(tmp_path, *bare)


@pytest.mark.parametrize(
    ("names", "files", "expected"),
    [
        ("first renamed", ["run.json"], "Scores are comparable"),
        ("held-out held-out-too", ["run.json"], "Scores are comparable"),
        ("first other", ["run.json"], "Scores are not comparable"),
        ("first other", [], "Whether scores are comparable is unknown"),
        ("first held-out", [], "Scores are not comparable"),
        ("first held-out other", [], "Whether first and other had one text is unknown."),
    ],
)
def test_runs_of_the_first_release_are_compared_by_what_they_have(names, files, expected, validated, tmp_path):
    names, files = names.split(), ["metrics.jsonl", "config.yaml", *files]
    old = [copied(validated / name, tmp_path / name, *files, first_release=True) for name in names]
    assert expected in verdict(tmp_path, *old)


def test_perplexities_are_comparable_only_with_the_same_tokens(language_run, tmp_path):
    text = write_lines(tmp_path / "copy.txt", (language_run.parent / "text.txt").read_text("utf-8").splitlines())
    for tokenizer, expected in (("char", "Scores are comparable"), ("bpe", "Scores are not comparable")):
        data = {"train": str(text), "valid": str(text), "tokenizer": tokenizer}
        model = {"decoder": "gru", "dim": 8, "context": 16}
        run = seq2seq.train(toy_config(tmp_path / tokenizer, task="lm", data=data, model=model, train__max_steps=1))
        assert verdict(tmp_path, language_run, run.path).startswith(expected)


_MEASURES = """() => {
  const visible = query => [...document.querySelectorAll(query)].filter(element => element.checkVisibility());
  const bounds = query => visible(query).map(element => element.getBoundingClientRect());
  const fontSize = text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a;
  const all = bounds("td, dd, text");
  return {
    left: Math.min(...all.map(box => box.left)),
    right: Math.max(document.documentElement.scrollWidth, ...all.map(box => box.right)),
    sample: Math.min(...bounds("dd[dir]").map(box => box.width)),
    label: Math.min(...visible("text").map(fontSize)),
  };
}"""


@pytest.mark.parametrize(("count", "width"), [(2, 390), (10, 390), (10, 1280)])
def test_all_is_on_the_screen_and_large_enough(count, width, runs, language_run, tmp_path, open_page):
    names = (f"transformer-small-with-a-long-name-{number}" for number in range(count - 1))
    report(tmp_path, language_run, *(shutil.copytree(runs[0], tmp_path / name) for name in names))
    page = open_page(tmp_path / "report.html", width)
    page.locator("details").evaluate_all("all => all.forEach(details => { details.open = true; })")
    found = page.evaluate(_MEASURES)
    assert 0 <= found["left"] < found["right"] <= width
    assert found["sample"] >= 340
    assert found["label"] >= 11


def test_each_run_has_its_own_line_and_can_be_singled_out(tmp_path, open_page):
    lines = [{"event": "train", "step": step, "lr": step} for step in (1, 2)]
    report(tmp_path, *(handmade(tmp_path / f"run-{number}", *lines) for number in range(40)))
    page = open_page(tmp_path / "report.html")
    curves = page.locator("[aria-label='Learning rate'].by-step")
    looks = "all => all.map(getComputedStyle).map(style => [style.stroke, style.strokeDasharray])"
    drawn = curves.locator("polyline").evaluate_all(looks)
    assert (len({colour for colour, _ in drawn[:10]}), len({*map(tuple, drawn)})) == (10, 40)
    assert page.locator("table.numbers .name polyline").evaluate_all(looks) == drawn
    page.get_by_label("run-12", exact=True).check()
    opacities = curves.locator("g").evaluate_all("all => all.map(run => getComputedStyle(run).opacity)")
    assert [number for number, opacity in enumerate(opacities) if opacity == "1"] == [12]
