import json
import random

import pytest

from helpers import SAMPLES, config_file, s2s, shared_data, toy_config, toy_pairs, write_lines, write_tsv


def check(*options):
    return json.loads(s2s("check", "--json", *options).stdout)


def lines_of(report, reason):
    return [place["line"] for place in report["lines"][reason]]


def test_what_it_finds(tmp_path):
    odd = [("a", ""), ("same", "same"), ("one", "eins " * 20), ("two " * 300, "zwei " * 300), ("same", "same")]
    pairs = [*odd, *dict.fromkeys(toy_pairs(30))]
    options = (
        "--data",
        write_tsv(tmp_path / "a.tsv", pairs),
        "--valid-data",
        write_tsv(tmp_path / "b.tsv", [("x", "y"), ("one", "z")]),
    )
    report = check(*options)
    assert (report["pairs"], report["skipped"]) == (len(pairs) - 2, {"empty": 1, "too_long": 1})
    expected = {
        "empty": [1],
        "too_long": [4],
        "identical": [2, 5],
        "duplicates": [5],
        "odd_ratios": [3],
        "overlap": [2],
    }
    assert {reason: lines_of(report, reason) for reason in report["lines"]} == expected
    assert (report["identical"], report["overlap"], report["misaligned"]) == (2, 1, [])
    text = s2s("check", *options).stdout
    assert f"{len(pairs) - 2} usable pairs" in text
    assert "█" in text
    assert check(*options, "--set", "data.drop_duplicates=true")["skipped"]["duplicate"] == 1


def test_a_repeated_file_option_says_which_file_is_read(tmp_path):
    first, second = write_tsv(tmp_path / "a.tsv", toy_pairs(30)), write_tsv(tmp_path / "b.tsv", toy_pairs(40))
    done = s2s("check", "--json", "--data", first, "--data", second)
    assert json.loads(done.stdout)["pairs"] == 40
    assert f"--data takes one path, so only the last is read: {second}" in done.stderr
    assert "one path" not in s2s("check", "--data", first, "--data", first).stderr


def test_a_config_is_checked_without_making_its_run(tmp_path):
    assert check("--config", config_file(toy_config(tmp_path)))["pairs"] == 600
    assert not (tmp_path / "run").exists()


def test_a_catalogues_open_entries_are_counted_apart_with_no_alarm(tmp_path):
    assert check("--data", SAMPLES / "sample.po")["skipped"] == {"untranslated": 1, "fuzzy": 1}
    (tmp_path / "a.po").write_text('msgid "a"\nmsgstr "b"\n' + "".join(f'msgid "{i}"\nmsgstr ""\n' for i in range(9)))
    assert "Warning" not in s2s("check", "--data", tmp_path / "a.po").stderr


def slips(tmp_path, sources, targets):
    files = (
        "--source",
        write_lines(tmp_path / "a", sources[: len(targets)]),
        "--target",
        write_lines(tmp_path / "b", targets[: len(sources)]),
    )
    return [(slip["line"], slip["offset"]) for slip in check(*files)["misaligned"]]


@pytest.mark.parametrize("corpus", ["toy", "multi30k"])
def test_it_finds_where_the_sides_slip(tmp_path, corpus):
    if corpus == "toy":
        sources, targets = zip(*toy_pairs(2000, lengths=(2, 20)), strict=True)
    else:
        sources, targets = (
            shared_data(f"multi30k/raw/train.{x}").read_text("utf-8").split("\n")[:4000] for x in ("en", "de")
        )
    assert slips(tmp_path, sources, targets) == []
    for at, lost in ((700, 1), (1234, 3), (30, 1)):
        assert slips(tmp_path, sources, targets[:at] + targets[at + lost :]) == [(pytest.approx(at, abs=8), -lost)]
    assert slips(tmp_path, sources[:900] + sources[901:], targets) == [(pytest.approx(900, abs=8), 1)]
    shuffled = [*targets[:1000], *random.Random(0).sample(targets[1000:], len(targets) - 1000)]
    assert slips(tmp_path, sources, shuffled) == [(pytest.approx(1000, abs=60), None)]
