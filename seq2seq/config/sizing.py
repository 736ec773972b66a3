"""The model and the recipe for a corpus and a time. docs/training.md states these rules. Settings are by dotted key."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from seq2seq.config.loading import Tree
from seq2seq.config.settings import Settings, TrainSettings

SIZES = ("encoder_layers", "decoder_layers", "dim", "ffn_dim", "heads")

_THREAD_SPEED = 75e9  # operations a second. A constant, so that a choice does not depend on the machine's mood
_MOST_THREADS = 16  # that a model small enough for a CPU can keep busy
_GPU_THREADS = 16  # that a GPU counts for
_USUAL_SECONDS = 600
_LADDER = [
    (3, 2, 128, 256, 4),
    (4, 2, 128, 384, 4),
    (4, 2, 192, 512, 4),
    (5, 3, 256, 768, 4),
    (6, 3, 384, 1536, 6),
    (6, 6, 512, 2048, 8),
]
_TOKENS_SEEN_PER_WEIGHT, _WEIGHTS_PER_CORPUS_TOKEN = 5, 6  # at least, and at most
_USUAL_STEPS = 4000
_R_DROP_EPOCHS = 100  # from which it is worth running each batch twice


class Workload(NamedTuple):
    """What the prepared corpus is like."""

    examples: int  # pairs or windows
    source_tokens: int  # none, for a language model
    target_tokens: int
    vocab_size: int
    word_list: bool


def power(workers: int, device: str) -> int:
    """Return how many threads of a CPU so many workers count for. On a GPU, each device is one worker."""
    return workers * _GPU_THREADS if device.startswith("cuda") else workers


def operations(train: TrainSettings, threads: int) -> float:
    """Return the number of floating-point operations that fit in the time limit."""
    return (train.max_time or _USUAL_SECONDS) * _THREAD_SPEED * min(threads, _MOST_THREADS)


def fit(settings: Settings, given: Mapping[str, Any], work: Workload, threads: int) -> Tree:
    """Values for all that depends on the corpus and the time. Those that are `given` are taken into account."""
    train, budget = settings.train, operations(settings.train, threads)
    chosen = {} if train.init_from or settings.model.preset != "auto" else _shape(settings, given, work, budget)
    shape = settings.model.model_dump() | {key[6:]: value for key, value in chosen.items() if key not in given}
    # With no time limit, batch and dropout are fixed: a run whose steps are raised equals one that had them at once.
    timely = budget / _cost(shape, work)[1] if train.max_time else None  # target tokens
    wanted = 2 ** round(math.log2(min(max((timely or 0) / _USUAL_STEPS, 1024), 8192)))
    batch = max(256, min(max(wanted, 256 * threads), 2 ** int(math.log2(work.target_tokens / 16 + 1))))
    chosen["train.batch_tokens"] = batch
    by_sentences = (train.batch_sentences or 0) * work.target_tokens / work.examples
    per_step = min(given.get("train.batch_tokens") or by_sentences or batch, work.target_tokens)
    tokens = min(
        timely or math.inf,
        (train.max_epochs or math.inf) * work.target_tokens,
        (train.max_steps or math.inf) * per_step,
    )

    usual_warmup = 50 if train.optimizer == "muon" or train.init_from else 300
    chosen["train.warmup_steps"] = int(min(usual_warmup, tokens / per_step / 4))
    if not train.init_from:
        chosen["train.learning_rate"] = learning_rate(train.optimizer, shape["dim"])
    if timely and not train.init_from:
        epochs = tokens / work.target_tokens
        chosen["model.dropout"] = round(min(max(1.5 * math.log2(epochs / 4), 0), 6)) / 20
        if epochs >= _R_DROP_EPOCHS and "model.dropout" not in given:
            chosen["train.r_drop"] = 1.0
    if work.word_list:
        chosen["train.metric"] = "accuracy"
    return chosen


def learning_rate(optimizer: str, dim: int) -> float:
    narrowness = min(1.0, 128 / dim)
    return float(f"{ {'muon': 0.01 * math.sqrt(narrowness), 'adam': 0.006 * narrowness, 'sgd': 0.5}[optimizer]:.2g}")


def shape_for_width(settings: Settings) -> Tree:
    """The rest of the sizes, for a `model.dim` that is given."""
    dim = settings.model.dim
    shape = _rung(settings, [_LADDER[0], *(sizes for sizes in _LADDER if 128 < sizes[2] <= dim)][-1])
    if dim % (2 * shape["heads"]):  # rotary positions need heads of an even width
        del shape["heads"]
    return {f"model.{name}": value for name, value in shape.items()}


def _shape(settings: Settings, given: Mapping[str, Any], work: Workload, budget: float) -> Tree:
    """The largest of the ladder that the time can train and the corpus can fill."""
    if "model.dim" in given:
        return shape_for_width(settings)
    own = {name: given[f"model.{name}"] for name in SIZES if f"model.{name}" in given}
    best, *larger = (_rung(settings, sizes) | own for sizes in _LADDER)
    for shape in larger:
        weights, cost = _cost(settings.model.model_dump() | shape, work)
        most = min(budget / cost / _TOKENS_SEEN_PER_WEIGHT, _WEIGHTS_PER_CORPUS_TOKEN * work.target_tokens)
        if weights <= most and not shape["dim"] % (2 * shape["heads"]):
            best = shape
    return {f"model.{name}": value for name, value in best.items()}


def _rung(settings: Settings, sizes: tuple[int, ...]) -> dict[str, int]:
    shape, model = dict(zip(SIZES, sizes, strict=True)), settings.model
    if settings.task == "lm":
        shape["decoder_layers"] += shape["encoder_layers"] - 1
    for side, kind in (("encoder_layers", model.encoder), ("decoder_layers", model.decoder)):
        if kind != "transformer":
            shape[side] = (shape[side] + 2) // 3  # one recurrent layer does the work of several
    if settings.task == "lm":
        del shape["encoder_layers"]
    return shape


def _cost(shape: Mapping[str, Any], work: Workload) -> tuple[float, float]:
    """About how many weights there are, and how many operations it takes to train on a target token."""
    dim, translates = shape["dim"], work.source_tokens > 0
    layers = {"transformer": dim * (4 * dim + 2 * shape["ffn_dim"]), "bilstm": 6 * dim**2}
    encoder = translates * shape["encoder_layers"] * layers[shape["encoder"]]
    decoder = shape["decoder_layers"] * (layers.get(shape["decoder"], 8 * dim**2) + translates * 4 * dim**2)
    output = work.vocab_size * dim
    return encoder + decoder + output, 6 * (encoder * work.source_tokens / work.target_tokens + decoder + output)
