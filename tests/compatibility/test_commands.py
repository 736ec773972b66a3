"""The commands, flags, JSON keys and exit statuses of each release still hold."""

import json
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

from compatibility.interface import HERE, SAMPLES, TINY, json_keys, s2s

LINES = [line.split() for path in sorted(HERE.glob("*/commands.txt")) for line in path.read_text().splitlines()]
PROGRAM = Path(sysconfig.get_path("scripts"), "s2s")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and signals")


def parses(arguments):
    """`--help` comes first, so that the command does no work, and it is only obeyed if the rest can be parsed."""
    command, _, rest = arguments.partition(" ")
    return s2s(f"{command} --help {rest}", status=None).exit_code == 0


def refuses_value(arguments):
    return "Invalid value" in s2s(arguments, status=2).stderr  # the status is 2 in any case, since no model is given


@pytest.mark.parametrize("command", dict.fromkeys(line[0] for line in LINES))
def test_every_released_flag_and_choice_is_accepted(command):
    assert not parses(f"{command} --no-such-flag")
    for flag, *value in (line[1:] for line in LINES if line[0] == command):
        if not value:
            assert parses(f"{command} {flag}"), f"{flag} should need no value"
            continue
        assert parses(f"{command} {flag}=1"), f"{flag} should take a value"
        if value != ["VALUE"]:
            assert refuses_value(f"{command} {flag} no-such-choice")
            for choice in value[0].strip("{}").split(","):
                assert not refuses_value(f"{command} {flag} {choice}"), f"{flag} should take {choice}"


def test_every_released_json_key_is_still_written_with_its_type(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    today = json_keys()
    releases = sorted(HERE.glob("*/keys.json"))
    assert releases
    for path in releases:
        for output, keys in json.loads(path.read_bytes()).items():
            assert keys.keys() - today[output].keys() == set(), output
            typed = {key: kind for key, kind in keys.items() if kind != "null"}
            assert {key: today[output][key] for key in typed} == typed, output


@pytest.mark.usefixtures("_among_samples")
def test_a_script_of_every_command_gives_its_results():
    """It has what the list of flags cannot show: arguments, flags that repeat, and what goes to standard output."""
    saved = json.loads(Path("lstm.json").read_bytes())
    for name, key in (("test.en", "sources"), ("test.de", "targets")):
        Path(name).write_text("".join(f"{line}\n" for line in saved[key]), "utf-8")
    pairs = "--source test.en --target test.de"

    assert "0." in s2s("--version").stdout
    assert "translate" in s2s("-h").stdout
    for command in ("test --model lstm", "translate --config lstm/config.yaml", "test --model lstm --model lstm/model"):
        assert s2s(command, input="one two three\n\nsix five\n").stdout == "eins zwei drei\n\nsechs fünf\n"
    assert s2s("test --model lstm --input test.en --output out.de --nbest 2").stdout == ""
    assert Path("out.de").read_text("utf-8").splitlines()[::2] == saved["targets"]
    Path("forms.txt").write_text("kalo\tN;PL\n")
    assert s2s("test --model word-list --input forms.txt --columns 1+2").stdout == "kaloen\n"
    scores = [float(line) for line in s2s(f"score --model lstm {pairs}").stdout.splitlines()]
    assert scores == pytest.approx(saved["scores"], rel=1e-4)
    valid = json.loads(s2s("valid --model lstm --source test.en --target test.en --target test.de --json").stdout)
    assert (valid["accuracy"], valid["chrf"], valid["sentences"]) == (1, 100, 2)
    compared = json.loads(s2s(f"compare lstm word-list {pairs} --json").stdout)["runs"]
    assert [(row["run"], row["accuracy"]) for row in compared] == [("lstm", 1), ("word-list", 0)]
    sample = s2s("sample --model language-model --prompt 'one t' --length 20 --seed 1").stdout
    assert sample == json.loads(Path("language-model.json").read_bytes())["sample"] + "\n"
    assert json.loads(s2s(f"check {pairs} --json").stdout)["pairs"] == 2

    assert "kernels" in s2s("inspect").stdout
    assert "bilstm" in s2s("inspect lstm").stdout
    assert "Tanh" in s2s("inspect graph/classifier.json").stdout
    s2s("visualize --model transformer --output network.dot --depth all --unfold")
    assert "digraph" in Path("network.dot").read_text("utf-8")
    s2s("report transformer lstm")
    assert all(run in Path("report.html").read_text("utf-8") for run in ("transformer", "lstm"))
    assert "multi30k" in s2s("fetch").stdout


@pytest.mark.usefixtures("_among_samples")
@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("no-such-command", 2),
        ("test --model missing", 2),
        ("test --model lstm --input missing.txt", 2),
        ("test --model lstm --beam 0", 2),
        ("sample --model lstm", 2),
        ("check --data missing.tsv", 2),
        ("fetch no-such-corpus", 2),
        ("import graph --output imported", 2),
        ("export --model lstm --format ctranslate2 --output exported", 2),
        ("train --data pairs.tsv --output new --set model.dimm=8", 2),
        ("train --config lstm/config.yaml --set model.dim=16", 2),
        ("train --config lstm/config.yaml", 0),
        (f"train --data pairs.tsv --output new {TINY} --set train.learning_rate=1e30 --set train.max_steps=5", 1),
    ],
    ids=lambda value: str(value)[:50],
)
def test_exit_statuses(command, status):
    result = s2s(command, status)
    assert result.stdout == ""
    assert ("Error: " in result.stderr) == bool(status)


@linux_only
def test_a_closed_pipe_is_status_0_and_a_full_disk_status_1():
    command = [PROGRAM, "test", "--model", SAMPLES / "lstm", "--input", SAMPLES / "pairs.tsv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.wait(120) == 0
    with Path("/dev/full").open("wb") as full:
        assert subprocess.run(command, stdout=full, timeout=120).returncode == 1


@linux_only
@pytest.mark.usefixtures("_among_samples")
@pytest.mark.parametrize(("kind", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_saves_the_run_and_gives_its_status(kind, status):
    settings = "--set train.max_steps=1000000 --set train.log_every=1 --set train.checkpoint_every=1000000"
    metrics, deadline = Path("lstm/metrics.jsonl"), time.monotonic() + 120
    with subprocess.Popen(
        [PROGRAM, "train", "--config", "lstm/config.yaml", *settings.split()],
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
    ) as process:
        try:
            while '"step": 601,' not in metrics.read_text():
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.05)
            process.send_signal(kind)
            assert process.wait(120) == status
        finally:
            process.kill()
    assert len(list(Path("lstm/checkpoints").glob("step-*"))) == 2


@linux_only
@pytest.mark.usefixtures("_among_samples")
def test_the_event_of_a_split_batch():
    """It takes a process of its own, since the limit counts all of a process's memory. The batch needs over 400 MB."""
    settings = "model.ffn_dim=100000 train.batch_tokens=600 train.max_steps=1 train.memory_limit=400MB data.valid=none"
    arguments = (
        f"train --data pairs.tsv --output new {TINY} --set data.tokenizer=word --set train.optimizer=sgd".split()
    )
    subprocess.run([PROGRAM, *arguments, *(f"--set={one}" for one in settings.split())], check=True, timeout=120)
    events = map(json.loads, Path("new/metrics.jsonl").read_text().splitlines())
    (split,) = (event for event in events if event["event"] == "split")
    assert split["step"] == 1
    assert split["factor"] >= 2
