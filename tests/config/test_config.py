import json
import re

import pytest

import seq2seq
from helpers import s2s
from properties import for_random_cases
from seq2seq import InputError, tasks
from seq2seq.config import choices
from seq2seq.config.loading import check, override, read_config, to_yaml
from seq2seq.config.settings import Settings

BASE = "output: run\ndata:\n  train: train.tsv\n"


@pytest.fixture
def load(tmp_path):
    def load(text, *assignments, name="config.yaml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        tree = read_config(tmp_path / name)
        for assignment in assignments:
            override(tree, assignment)
        asked = check(Settings, tree)
        return choices.choose(asked, tasks.named(asked.task)).settings

    return load


def test_the_setting_decides_a_values_type(load):
    settings = load(
        BASE + "  source_lang: no\n  lowercase: yes\ntrain: {learning_rate: 1e-4, max_steps: 1e5}", "output=2024"
    )
    assert (settings.data.source_lang, settings.data.lowercase, settings.output) == ("no", True, "2024")
    assert (settings.train.learning_rate, settings.train.max_steps) == (0.0001, 100_000)


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("max_time=1h30m", 5400),
        ("max_time=0.5 min", 30),
        ("max_time=2 hours", 7200),
        ("memory_limit=4GB", 4 * 10**9),
        ("memory_limit=512MiB", 2**29),
        ("checkpoint_every=500", 500),
        ("checkpoint_every=90s", "1m30s"),
        ("checkpoint_every=epoch", "epoch"),
        ("betas=[0.8, 0.9]", (0.8, 0.9)),
    ],
)
def test_units(load, assignment, expected):
    assert getattr(load(BASE, f"train.{assignment}").train, assignment.partition("=")[0]) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "train: {max_step: 5}", "train.max_step is not a setting. Did you mean train.max_steps?"),
        (BASE + "train: {dropout: 0.1}", "Did you mean model.dropout?"),
        (BASE + "train: {lr: 0.1}", "Did you mean train.learning_rate?"),
        (BASE + "  tokenizer: {source: {typ: char}}", "Did you mean data.tokenizer.source.type?"),
        ("ouptut: run\ndata: {train: a}", "ouptut is not a setting. Did you mean output?"),
        (BASE + "seed: 1\nseed: 2", "'seed' is given twice"),
        (BASE + "model: {dim: big}", "model.dim should be a valid integer (got 'big')"),
        (BASE + "model: {dim: 1.5}", "model.dim should be a valid integer"),
        (BASE + "model: {dim: 100, heads: 3}", "model.dim (100) must be divisible by model.heads (3)"),
        (BASE + "model: {dropout: 1}", "model.dropout should be less than 1"),
        (BASE + "model: tiny", "model should be a group"),
        (BASE + "train: {learning_rate: inf}", "train.learning_rate should be a finite number"),
        (BASE + "train: {max_time: 10}", "train.max_time should be a duration with its unit"),
        (BASE + "train: {memory_limit: 4}", "train.memory_limit should be a size with its unit"),
        (BASE + "train: {checkpoint_every: 0}", "train.checkpoint_every should be a duration"),
        (BASE + "train: {batch_tokens: 9, batch_sentences: 3}", "both given"),
        (BASE + "train: {patience: 3, schedule: linear}", "needs one of train.max_steps"),
        (BASE + "  encoding: klingon", "data.encoding is not a known encoding"),
        (BASE + "  columns: [0, 1]", "data.columns are numbered from 1"),
        ("output: run\ndata: {train: {source: a}}", "data.train needs either one path, or both source and target"),
        ("output: run", "data.train is required"),
        ("output: run\ndata:\n\ttrain: a", "line 3 is not valid YAML"),
        ('output: "C:\\users"', "Put Windows paths in single quotes"),
        ("", "should hold settings"),
        ("a: &a [*a]", "nested too deeply"),
        ("a: &a [x, x]\n*a : 1", "line 1 has a list or a group where the name of a setting belongs"),
        (f"a: &a {'x' * 10_000}\nb: &b [{'*a,' * 100}]\noutput: [{'*b,' * 100}]", "over 10,000,000 characters"),
        ('output: "\\UFFFFFFFF"', "config.yaml: "),
        ("a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(18)), "over 100,000 values"),
    ],
    ids=lambda text: text[-40:],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text)


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def multiplied(times):
    value = []
    for _ in range(times):
        value = [value] * 10
    return value


@pytest.mark.parametrize("depth", [400, 600])
@pytest.mark.parametrize("where", ["YAML", "JSON", "aliases", "a value of --set", "a key of --set", "Python"])
def test_deep_nesting_is_refused(tmp_path, depth, where):
    brackets, path = "[" * depth + "]" * depth, tmp_path / ("c.json" if where == "JSON" else "c.yaml")
    if where == "Python":
        with pytest.raises(InputError, match="nested too deeply"):
            seq2seq.train({"output": nested(depth)})
        return
    aliases = "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(depth))
    path.write_text(BASE if "--set" in where else aliases if where == "aliases" else f'{{"output": {brackets}}}')
    assignment = {"a value of --set": f"seed={brackets}", "a key of --set": "a." * depth + "a=1"}.get(where, "seed=1")
    assert "nested too deeply" in s2s("train", "--config", path, "--set", assignment, status=2).stderr


def test_a_mapping_that_expands_without_end_is_refused():
    circle = {}
    circle["data"] = circle
    for config, message in ((circle, "nested too deeply"), ({"output": multiplied(12)}, "over 100,000 values")):
        with pytest.raises(InputError, match=message):
            seq2seq.train(config)


@pytest.mark.parametrize("config", [None, 5, ["config.yaml"]])
def test_a_config_is_a_path_or_a_mapping(config):
    with pytest.raises(InputError, match="path of a file, or a mapping"):
        seq2seq.train(config)


def test_comments_and_trailing_commas_change_no_json(tmp_path):
    pieces = ["//", "/*", "*/", '"', "\\", ",", "]", "}", " ", "a", "\n", "é"]

    def check_one(chance):
        def text():
            return "".join(chance.choices(pieces, k=chance.randrange(6)))

        def gap():
            line, block = text().replace("\n", ""), text().replace("*/", "* /")
            return chance.choice(["", " ", f"//{line}\r\n", f"/* {block} */"])

        expected = {"output": text(), "list": [text(), text()]}
        first, (second, third) = json.dumps(expected["output"]), map(json.dumps, expected["list"])
        comma = chance.choice(["", ","])
        tokens = ["{", '"output"', ":", first, ",", '"list"', ":", "[", second, ",", third, comma, "]", comma, "}"]
        (tmp_path / "c.json").write_bytes(("".join(gap() + token for token in tokens) + gap()).encode())
        assert read_config(tmp_path / "c.json") == expected

    for_random_cases(200, check_one)


def test_an_error_after_a_comment_names_its_line(load):
    with pytest.raises(InputError, match="line 3 column 15"):
        load('/* one\ntwo */ {\n/**/ "output" 1}', name="c.json")
    with pytest.raises(InputError, match="line 2 column 1"):
        load('{"output": "run"}\n/* never closed', name="c.json")


def test_json(load):
    text = '{\n\t"output": "run",\n\t"data": {"train": "train.tsv"},\n\t"seed": %s\n}'
    assert load(text % "1", name="c.json") == load(BASE)
    with pytest.raises(InputError, match="seed should be a number"):
        load(text % "true", name="c.json")
    with pytest.raises(InputError, match="given twice"):
        load(text % '1, "seed": 2', name="c.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_notepad_saves_it(load, encoding):
    assert load(BASE.replace("\n", "\r\n"), encoding=encoding) == load(BASE)


def test_a_preset_gives_way_to_single_keys(load):
    model = load(BASE + "model: {preset: base, decoder_layers: 2}").model
    assert (model.encoder_layers, model.decoder_layers, model.dim, model.ffn_dim, model.heads) == (6, 2, 512, 2048, 8)


def test_one_setting_of_a_group_switches_off_the_others_defaults(load):
    train = load(BASE + "train: {clip_value: 3, batch_sentences: 8, max_steps: 5}").train
    assert (train.clip_norm, train.batch_tokens, train.max_time, train.max_epochs) == (None, None, None, None)
    assert load(BASE).train.max_time == 600


def test_the_resolved_config_reads_back_the_same(load):
    text = BASE + "  valid: none\n  source_lang: no\n  columns: [en, 3]\n  tokenizer: {source: char}\n"
    settings = load(text + "train: {max_time: 90s, batch_sentences: 4, clip_value: 2}")
    assert to_yaml(load(to_yaml(settings))) == to_yaml(settings)
