"""What the tests share: a toy language to learn, a model small enough to learn it in a second, and the command."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from s2s_cli.main import main
from seq2seq import autodiff, files, kernels, models
from seq2seq.config.loading import assign
from seq2seq.config.model import config_class
from seq2seq.config.settings import CorpusSettings, ReadingSettings
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.data.corpus import Corpus, Skips
from seq2seq.nn.network import Regularization

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "corpora/samples"
COMMAND = [sys.executable, "-m", "s2s_cli"]
DEVICES, DEVICE = ["torch-cpu", "cuda"], []  # the latter holds the one that a test puts its networks on
TOY_SEED = int(os.environ.get("S2S_TEST_SEED", "1"))  # no test may rest on the luck of one toy model's weights
NUMBERS = {"one": "eins", "two": "zwei", "three": "drei", "four": "vier", "five": "fünf", "six": "sechs"}


def toy_pairs(count, seed=0, lengths=(3, 7)):
    chance = random.Random(seed)
    sentences = [chance.choices(list(NUMBERS), k=chance.randint(*lengths)) for _ in range(count)]
    return [(" ".join(words), " ".join(NUMBERS[word] for word in words)) for words in sentences]


def write_tsv(path, pairs):
    path.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), "utf-8")
    return path


def write_lines(path, lines):
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return path


def toy_config(folder, **settings):
    """Settings are given as section__key=value; None removes one."""
    folder.mkdir(exist_ok=True)
    config = {
        "output": str(folder / "run"),
        "seed": TOY_SEED,
        "threads": 2,
        "data": {
            "train": str(write_tsv(folder / "train.tsv", toy_pairs(600))),
            "valid": str(write_tsv(folder / "valid.tsv", toy_pairs(20, seed=1))),
            "tokenizer": {"type": "word"},
        },
        "model": {"encoder_layers": 1, "decoder_layers": 1, "dim": 32, "ffn_dim": 64, "heads": 2},
        "train": {"max_steps": 20, "batch_tokens": 300, "warmup_steps": 5, "log_every": 1, "checkpoint_every": 1000},
    }
    return changed(config, **settings)


def changed(config, **settings):
    config = json.loads(json.dumps(config))
    for key, value in settings.items():
        assign(config, key.replace("__", "."), str(value) if isinstance(value, Path) else value)
    return config


def config_file(config):
    path = Path(config["output"] + ".json")
    path.write_text(json.dumps(config))
    return path


def events(run, kind):
    lines = (Path(run) / "metrics.jsonl").read_text().splitlines()
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def checkpoint_steps(run):
    return sorted(int(path.name[5:]) for path in (Path(run) / "checkpoints").glob("step-*"))


def last_weights(run):
    """As a hash: pytest would take minutes to show how the bytes differ."""
    return files.sha256(Path(run) / f"checkpoints/step-{checkpoint_steps(run)[-1]}/model.safetensors")


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def s2s(*arguments, input=None, status=0):
    """The command, in this process."""
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], input, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def spawn(*arguments, **options):
    """The command, in a process of its own."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options)


def small_network(seed=0, **fields):
    sizes = {"encoder_layers": 2, "decoder_layers": 2, "dim": 24, "ffn_dim": 40, "heads": 3, "vocab_size": 37}
    plainest = {"positions": "sinusoidal", "layer_norm": False, "coverage": False}
    network = models.build(config_class(fields.get("type"))(start_token=1, **sizes | plainest | fields))
    network.initialize(seed)
    network.move_to(DEVICE[-1] if DEVICE else kernels.sets.active())
    return network


def disturbed(**fields):
    """With gains and biases away from one and zero, where a mistake in them would not show."""
    network, random = small_network(**fields), np.random.default_rng(1)
    for parameter in network.parameters().values():
        parameter.assign(parameter.numpy() + 0.1 * random.standard_normal(parameter.shape))
    return network


def on_device(name):
    """The kernels of torch-cpu or cuda. A test skips if this machine lacks them."""
    if not needs("torch").cuda.is_available() and name == "cuda":
        pytest.skip("needs a GPU")
    return kernels.on_devices(name)[0]


def agree_with_twin(network, sources, targets):
    """The loss and every gradient, against PyTorch in float64."""
    torch = needs("torch")
    from torch_twin import Twin, pad

    parameters = network.parameters()
    with autodiff.Tape() as tape:
        loss = network.loss(
            Batch(PackedSequences.of(sources), PackedSequences.of(targets)), Regularization(label_smoothing=0.1)
        )
    gradients = dict(zip(parameters, tape.gradients(loss, list(parameters.values())), strict=True))

    twin = Twin(network.config).double()
    twin.load_state_dict({name: torch.tensor(parameter.numpy()) for name, parameter in parameters.items()})
    expected = twin(pad(sources), pad(targets), 0.1)
    expected.backward()
    assert float(loss) == pytest.approx(expected.item(), rel=1e-5)
    for name, parameter in twin.named_parameters():
        np.testing.assert_allclose(
            kernels.to_host(gradients[name]), parameter.grad, atol=1e-4 * parameter.grad.abs().max(), err_msg=name
        )


def random_sentences(count, seed, longest=20, vocab_size=29):
    chance = random.Random(seed)
    return [[*(chance.randrange(3, vocab_size) for _ in range(chance.randrange(longest))), 2] for _ in range(count)]


def random_batch(count, seed=0, longest=20):
    return Batch(*(PackedSequences.of(random_sentences(count, seed + side, longest)) for side in (0, 100)))


def read_pairs(path, target=None, **settings):
    where = CorpusSettings(source=path, target=target) if target else CorpusSettings(path=path)
    return [(pair.source, pair.target) for pair in Corpus(where, ReadingSettings(**settings)).pairs(Skips())]


def needs(module):
    """Skip without an optional package, but never in CI."""
    return __import__(module) if os.environ.get("CI") else pytest.importorskip(module)


def program(name):
    """Skip without it, but never in CI."""
    path = shutil.which(name)
    if not path and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed")
    assert path
    return path


def shared_data(name):
    path = ROOT.parent / "shared/data" / name
    if not path.exists():
        pytest.skip(f"the public corpus {name} is not beside the checkout")
    return path


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and signals")
