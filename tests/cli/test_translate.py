import json
import math
import shutil
import statistics
import subprocess
import sys

import pytest

import seq2seq
from helpers import linux_only, s2s, snapshot, spawn, toy_pairs, write_lines
from seq2seq.text import sentences as pieces

SOURCES = [source for source, _ in toy_pairs(30, seed=4)]


def translate(model, text, *options):
    return s2s("test", "--model", model, *options, input=text).stdout_bytes.decode().split("\n")[:-1]


def test_one_line_out_for_each_line_in(trained):
    text = "\ufeffone two three\r\n\n \t\xa0\nsix\u2028one\x85two\rfour\nfive five  one"
    assert translate(trained, text) == ["eins zwei drei", "", "", "sechs eins zwei vier", "fünf fünf eins"]
    assert translate(trained, "") == []


def test_every_way_to_name_a_model(trained):
    for way in (
        ["--model", trained / "model"],
        ["--model", trained / "checkpoints/step-700"],
        ["--config", trained / "config.yaml"],
    ):
        assert s2s("translate", *way, input="one two three").stdout == "eins zwei drei\n"


@pytest.mark.parametrize("options", [["--beam", 1], ["--beam", 40, "--length-penalty", 0], ["--nbest", 30]])
def test_a_barely_trained_model_still_writes_lines_of_text(untrained, options):
    lines = translate(untrained, "\n".join(SOURCES), *options)
    assert len(lines) == len(SOURCES) * (30 if "--nbest" in options else 1)
    assert all(line.strip() and len(line.splitlines()) == 1 and "\0" not in line for line in lines)


def test_nbest_widens_the_beam_and_its_scores_are_the_models(trained):
    assert translate(trained, "\n", "--nbest", 3) == [""] * 3
    (line,) = translate(
        trained, "one two three", "--beam", 2, "--nbest", 4, "--format", "jsonl", "--length-penalty", 0.5
    )
    result = json.loads(line)
    texts, scores = zip(*((entry["translation"], entry["score"]) for entry in result["nbest"]), strict=True)
    assert (result["source"], result["translation"], result["score"]) == ("one two three", "eins zwei drei", scores[0])
    assert len(set(texts)) == 4
    assert list(scores) == sorted(scores, reverse=True)
    assert scores[0] == pytest.approx(seq2seq.load(trained).score(["one two three"], texts[:1])[0] / math.sqrt(4), 1e-4)
    assert translate(trained, "one two three", "--beam", 2, "--nbest", 4, "--length-penalty", 0.5) == list(texts)


def test_lines_that_hit_the_cap_are_counted(trained, untrained):
    result = s2s("test", "--model", trained, "--max-length", 4, input="one two three\none two three four five six")
    assert [len(line.split()) for line in result.stdout.splitlines()] == [3, 4]
    assert "1 of 2 lines hit the cap" in result.stderr
    result = s2s("test", "--model", untrained, input="one")
    assert len(result.stdout.split()) <= 12
    assert "1 of 1 lines hit the cap" in result.stderr


def test_a_very_long_line_is_translated_in_pieces(trained):
    result = s2s("test", "--model", trained, input="one two three four five six " * 16)
    assert result.stdout == " ".join(["eins zwei drei vier fünf sechs"] * 16) + "\n"
    assert "Line 1 is far longer than any in training, so it was translated in 16 pieces" in result.stderr


def test_pieces_follow_sentences_and_lose_no_text(trained):
    tokenizer = seq2seq.load(trained)._loaded.tokenizers.source

    def cut(text, longest):
        return [piece for piece, _ in pieces.cut([text], tokenizer, longest)[0]]

    assert cut("Dr. No runs. Does he? 是。好", 99) == ["Dr. No runs.", "Does he?", "是。", "好"]
    assert "".join(cut("x" * 500, 7)) == "x" * 500
    assert pieces.join(["是。", "Yes.", "No."]) == "是。Yes. No."


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (b"one\n" + b"two " * 300_000, [], "line 2 is longer than the limit of 1 MB"),
        (b"one\nf\xfcnf\n", [], "line 2 is not valid utf-8"),
        (b"one", ["--beam", 0], "--beam must be a whole number from 1"),
        (b"one", ["--length-penalty", "nan"], "--length-penalty must be"),
        (b"", ["--input", "nowhere.txt"], "nowhere.txt does not exist"),
    ],
    ids=range(5),
)
def test_bad_input_is_refused(trained, text, options, message):
    assert message in s2s("test", "--model", trained, *options, input=text, status=2).stderr


def test_the_users_files_are_not_lost(tmp_path, trained):
    source, output = write_lines(tmp_path / "in.txt", SOURCES), write_lines(tmp_path / "out.txt", ["mine"])
    (tmp_path / "bad.txt").write_bytes(b"\n" * 300_000 + b"\xff")
    before = snapshot(tmp_path)
    assert "is an input file" in s2s("test", "--model", trained, "--input", source, "--output", source, status=2).stderr
    s2s("test", "--model", trained, "--input", tmp_path / "bad.txt", "--output", output, status=2)
    assert snapshot(tmp_path) == before
    s2s("test", "--model", trained, "--input", source, "--output", output)
    assert output.read_text("utf-8").splitlines() == seq2seq.load(trained).translate(SOURCES)


def test_a_model_folder_is_movable_and_never_written_to(tmp_path, trained):
    folder = shutil.copytree(trained / "model", tmp_path / "my módel, v2")
    before = snapshot(folder)
    folder.chmod(0o555)
    assert translate(folder, "one two three") == ["eins zwei drei"]
    assert snapshot(folder) == before


@linux_only
def test_a_pipe_is_answered_line_by_line_and_may_close(trained):
    with spawn("test", "--model", trained, bufsize=0, env={"LC_ALL": "C", "PYTHONUTF8": "0"}) as process:
        for line, expected in ((b"\n", "\n"), (b"five two three\n", "fünf zwei drei\n")):
            process.stdin.write(line)
            assert process.stdout.readline().decode() == expected
        process.stdout.close()
        process.stdin.write(b"one two three\n")
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_help_loads_nothing_heavy():
    code = "import sys, s2s_cli.main; print(*{'numpy', 'pydantic', 'sacrebleu', 'yaml', 'tqdm'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


def test_int8_translates_alike_but_does_compute_otherwise(trained):
    text = "".join(f"{source}\n" for source, _ in toy_pairs(20, seed=4))
    exact, rough = (
        [
            json.loads(line)
            for line in s2s(
                "test", "--model", trained, "--format=jsonl", f"--precision={name}", input=text
            ).stdout.splitlines()
        ]
        for name in ("float32", "int8")
    )
    assert [one["translation"] for one in exact] == [one["translation"] for one in rough]
    # One sentence of which the model is unsure can move far, so the largest change depends on the weights: from 0.001
    # to 0.05 over 18 toy models. Their median change lies between 0.0005 and 0.0014. It is over 0.004 for each of them
    # if int8 has only 5 bits, and over 0.015 if its scales are wrong by 5%.
    assert 0 < statistics.median(abs(a["score"] - b["score"]) for a, b in zip(exact, rough, strict=True)) < 0.003


def test_split_sentences_translates_each_by_itself(trained):
    model = seq2seq.load(trained)
    assert model.translate(["one two three. four five six?"], split_sentences=True) == [
        " ".join(model.translate(["one two three.", "four five six?"]))
    ]


def test_an_ensemble_scores_the_mean_of_its_members_probabilities(trained, tmp_path):
    early, late = (trained / f"checkpoints/step-{step}" for step in (350, 700))
    pair = ["--source", write_lines(tmp_path / "s", ["one two three"]), "--target", write_lines(tmp_path / "t", [""])]
    a, b, both = (
        float(s2s("score", *(f"--model={one}" for one in models), *pair).stdout)
        for models in ([early], [late], [early, late])
    )
    assert both == pytest.approx(math.log((math.exp(a) + math.exp(b)) / 2), abs=1e-4)  # one token: EOS
    assert s2s("test", "--model", early, "--model", late, input="one two three").stdout == "eins zwei drei\n"
