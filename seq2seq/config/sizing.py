"""Sizing the model and the recipe for a corpus and a time limit. docs/training.md states these rules.

The functions return automatic values by dotted key, as config/choices.py collects them.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from seq2seq.config.loading import Tree
from seq2seq.config.settings import Settings, TrainSettings

SIZES = ("encoder_layers", "decoder_layers", "dim", "ffn_dim", "heads")
BY_SPEED = {  # the settings whose automatic values depend on train.speed
    *(f"model.{name}" for name in (*SIZES, "members", "dropout")),
    *(f"train.{name}" for name in ("batch_tokens", "warmup_steps", "learning_rate", "r_drop", "lora_rank")),
    "train.embedding_decay",
}

_CANDIDATES = [  # from small to large, with the values in the order of SIZES
    (3, 2, 128, 256, 4),
    (4, 2, 128, 384, 4),
    (4, 2, 192, 512, 4),
    (5, 3, 256, 768, 4),
    (6, 3, 384, 1536, 6),
    (6, 6, 512, 2048, 8),
]
_THREAD_SPEED = 75e9  # operations a second, for a run whose speed is not measured
_MAX_THREADS = 16  # A model that is small enough for a CPU cannot keep more of them busy.
_THREADS_PER_GPU = 16
_DEFAULT_SECONDS = 600
_MIN_TOKENS_SEEN_PER_WEIGHT = 5
_MAX_WEIGHTS_PER_CORPUS_TOKEN = 6
_R_DROP_EPOCHS = 100  # From this many epochs on, it is worth running each batch twice.
_DECAY_PER_EPOCH, _MAX_EMBEDDING_DECAY = 2.5, 1.0  # The former is rate × decay × steps, at the peak rate.
_EPOCHS_OF_FULL_DECAY = 20  # A longer run gets less decay, down to half at twice as many epochs.
_STRONG_DECAY = 0.2  # From this embedding decay on, a long run gets less dropout.
_ALIGNED_TOKENS = 1_500_000  # The table of likely translations is learnt from at most so many.
_OPERATIONS_PER_ALIGNED_TOKEN = 2e7  # Aligning a token takes as long as about a fiftieth of this.

_SAMPLED_TOKENS, _MIN_VOCAB_FOR_SAMPLING = 400, 4000
_USUAL_CANDIDATES = 2200  # A sampled softmax costs about as much as a whole one over so many tokens.

LORA_RATE = 0.0015
_LORA_RANK = 16
_LARGE_PARENT = 20e6  # weights
_WEIGHTS_PER_TOKEN_FOR_LORA = 20  # A run that sees more text than this allows has more to learn than a low rank holds.

_NOT_OF_DESIGN = ("model.dropout", "model.input_dropout", "model.members")
_TINY_WORD_LIST, _SMALL_WORD_LIST = 300, 4000  # examples; with more than the latter, a Transformer is as good
_LSTM_SPEED = 0.3  # as a share of a Transformer's operations a second, since its matrix products are small
_MIN_TOKENS_PER_MEMBER, _EPOCHS_PER_MEMBER = 250_000, 50
_MAX_MEMBERS = 8


class CorpusStatistics(NamedTuple):
    examples: int  # pairs, or a language model's windows
    source_tokens: int  # 0 for a language model
    target_tokens: int
    vocab_size: int
    word_list: bool  # whether the sources are single words, read as characters
    has_joint_subwords: bool = False
    made_up_per_example: float = 0.0  # in an epoch
    softmax_classes: int | None = None  # in training, if the softmax is sampled
    for_pretrained_translator: bool = False  # whether the tokens are those of an imported T5 or Marian model

    @property
    def epoch_tokens(self) -> float:
        return self.target_tokens * (1 + self.made_up_per_example)


class Cost(NamedTuple):
    weights: float
    operations: float  # to train on one target token


def power(workers: int, device: str) -> int:
    """Return how many threads of a CPU so many workers count for. On a GPU, each device is one worker."""
    return workers * _THREADS_PER_GPU if device.startswith("cuda") else workers


def nominal_operations(train: TrainSettings, threads: int) -> float:
    """Return how many floating-point operations fit in the time limit on a usual machine with so many threads."""
    return (train.max_time or _DEFAULT_SECONDS) * _THREAD_SPEED * min(threads, _MAX_THREADS)


def operations(train: TrainSettings, threads: int) -> float:
    """Return how many fit at train.speed, if the run has one."""
    return (
        (train.max_time or _DEFAULT_SECONDS) * train.speed * 1e9 if train.speed else nominal_operations(train, threads)
    )


def aligned_tokens(train: TrainSettings) -> int:
    """Return how many target tokens the run may align, which takes a few percent of a short run."""
    return int(min(_ALIGNED_TOKENS, max(10_000, operations(train, 2) / _OPERATIONS_PER_ALIGNED_TOKEN)))


def made_up_per_example(examples: int) -> float:
    """Return how many made-up examples an epoch draws for each real one: one up to 4,000 real ones, and then fewer."""
    return min(1.0, _SMALL_WORD_LIST / examples)


def fit(settings: Settings, given: Mapping[str, Any], corpus: CorpusStatistics, threads: int) -> Tree:
    """Choose all that depends on the corpus and the time, so that it suits the settings that are `given`."""
    train, budget = settings.train, operations(settings.train, threads)
    is_design_open = not (train.init_from or any(_is_design(key, value) for key, value in given.items()))
    if corpus.word_list and corpus.examples <= _SMALL_WORD_LIST and is_design_open:
        return _for_small_word_list(settings, given, corpus, budget, threads)
    if is_large_parent(settings, corpus) and not against_low_rank(given):
        return _for_large_parent(settings, given, corpus, budget, threads)
    chosen = _for_joint_subwords(settings, corpus) if corpus.has_joint_subwords else {}
    if {**chosen, **given}.get("train.sampled_softmax"):
        corpus = corpus._replace(softmax_classes=min(corpus.vocab_size, _USUAL_CANDIDATES))
    if settings.model.preset == "auto" and not train.init_from:
        chosen |= _largest_sizes(settings, given, corpus, budget)
    model = _model_with(settings, given, chosen)

    # Without a time limit, the batch, the dropout and the decay do not depend on the run's length. So a run whose
    # max_steps is raised later equals one that had as many from the start.
    tokens_in_time = budget / cost(model, corpus).operations if train.max_time else None
    chosen["train.batch_tokens"] = _batch_tokens(tokens_in_time, corpus, threads)
    tokens, chosen["train.warmup_steps"] = _length_and_warmup(train, {**chosen, **given}, corpus, tokens_in_time)
    epochs = tokens / corpus.epoch_tokens if tokens_in_time else None
    if not train.init_from:
        chosen["train.learning_rate"] = learning_rate(train.optimizer, model["dim"])
        if chosen.get("train.lexical_start") and "train.weight_decay" not in given:
            chosen |= _embedding_decay(train, {**chosen, **given}, corpus, epochs)
    if epochs and not train.init_from:
        chosen["model.dropout"] = _dropout(epochs, {**chosen, **given}.get("train.embedding_decay") or 0)
        if epochs >= _R_DROP_EPOCHS and "model.dropout" not in given:
            chosen["train.r_drop"] = 1.0
    if corpus.word_list:
        chosen["train.metric"] = "accuracy"
    return chosen


def _for_joint_subwords(settings: Settings, corpus: CorpusStatistics) -> Tree:
    model = settings.model
    if settings.train.init_from or model.type:
        return {}
    own_embeddings = (model.embedding_dim, model.source_embedding_dim, model.vectors.source, model.vectors.target)
    chosen: Tree = {"train.lexical_start": not any(own_embeddings)}
    if corpus.vocab_size >= _MIN_VOCAB_FOR_SAMPLING and settings.device == "cpu":
        chosen["train.sampled_softmax"] = _SAMPLED_TOKENS
    return chosen


def is_large_parent(settings: Settings, corpus: CorpusStatistics) -> bool:
    return corpus.for_pretrained_translator and cost(settings.model.model_dump(), corpus).weights >= _LARGE_PARENT


def against_low_rank(given: Mapping[str, Any]) -> str | None:
    """Return a given setting that is meant for the training of whole weights, unless the rank is given too."""
    usual = {"train.learning_rate": None, "train.optimizer": "adam", "train.freeze": None}
    found = (key for key, value in usual.items() if given.get(key) and given[key] != value)
    return None if "train.lora_rank" in given else next(found, None)


def _for_large_parent(
    settings: Settings, given: Mapping[str, Any], corpus: CorpusStatistics, budget: float, threads: int
) -> Tree:
    """Choose the recipe for fine-tuning a large translator, which has time for a few hundred steps."""
    train, model = settings.train, settings.model.model_dump()
    chosen: Tree = {"train.label_smoothing": 0.0, "train.keep_checkpoints": 2}
    chosen["train.metric"] = "loss"  # On so few pairs, chance would decide between the BLEU of two checkpoints.
    if settings.device == "cpu":
        chosen["train.sampled_softmax"] = _SAMPLED_TOKENS
        corpus = corpus._replace(softmax_classes=_USUAL_CANDIDATES)
    needs = cost(model, corpus)
    tokens_in_time = budget / needs.operations if train.max_time else None
    chosen["train.batch_tokens"] = _batch_tokens(tokens_in_time, corpus, threads, least=512)
    tokens, warmup = _length_and_warmup(train, {**chosen, **given}, corpus, tokens_in_time)
    chosen["train.warmup_steps"] = min(warmup, 10)
    if tokens_in_time:
        chosen["model.dropout"] = 0.1 if tokens > 2 * corpus.epoch_tokens else 0.0
    text_seen = min(corpus.target_tokens, tokens_in_time or math.inf)
    if "train.lora_rank" not in given and text_seen * _WEIGHTS_PER_TOKEN_FOR_LORA <= needs.weights:
        chosen |= {"train.lora_rank": _LORA_RANK, "train.learning_rate": LORA_RATE}
    return chosen


def _is_design(key: str, value: object) -> bool:
    """Tell whether a given setting speaks of the network's design, so that the user expects the usual Transformer."""
    return key.startswith("model.") and key not in _NOT_OF_DESIGN and (key, value) != ("model.preset", "auto")


def _for_small_word_list(
    settings: Settings, given: Mapping[str, Any], corpus: CorpusStatistics, budget: float, threads: int
) -> Tree:
    """Choose attention LSTMs, as many as there is time to train well."""
    train = settings.train
    encoder_layers, dim = (1, 64) if corpus.examples <= _TINY_WORD_LIST else (2, 96)
    chosen: Tree = {
        "model.encoder": "bilstm",
        "model.decoder": "lstm",
        "model.encoder_layers": encoder_layers,
        "model.decoder_layers": 1,
        "model.dim": dim,
        "model.dropout": 0.2,
        "train.batch_tokens": 512,
        "train.learning_rate": learning_rate(train.optimizer, dim),
        "train.metric": "accuracy",
    }
    if train.optimizer == "muon":
        chosen |= {"train.learning_rate": 0.02, "train.weight_decay": 0.4}
    tokens_in_time = None
    if train.max_time:
        of_one = _LSTM_SPEED * budget / cost(_model_with(settings, given, chosen) | {"members": 1}, corpus).operations
        enough = max(_MIN_TOKENS_PER_MEMBER, _EPOCHS_PER_MEMBER * corpus.epoch_tokens)
        chosen["model.members"] = _members(of_one / enough, threads)
        tokens_in_time = of_one / given.get("model.members", chosen["model.members"])
    _, chosen["train.warmup_steps"] = _length_and_warmup(train, {**chosen, **given}, corpus, tokens_in_time)
    return chosen


def _members(affordable: float, threads: int) -> int:
    """Round to a multiple of the threads if possible, since several threads share one small LSTM badly."""
    for_each_thread = min(round(affordable / threads), _MAX_MEMBERS // threads)
    return for_each_thread * threads or min(max(round(affordable), 1), _MAX_MEMBERS)


def _model_with(settings: Settings, given: Mapping[str, Any], chosen: Tree) -> Tree:
    """Return the fields of the model, with those that have been chosen so far."""
    sizes = {key.removeprefix("model."): value for key, value in chosen.items() if key not in given}
    return settings.model.model_dump() | sizes


def _tokens_per_step(train: TrainSettings, in_force: Mapping[str, Any], corpus: CorpusStatistics) -> float:
    batch_tokens: float = in_force["train.batch_tokens"]
    if train.batch_sentences:
        batch_tokens = train.batch_sentences * corpus.target_tokens / corpus.examples
    return min(batch_tokens, corpus.epoch_tokens)


def _embedding_decay(
    train: TrainSettings, in_force: Mapping[str, Any], corpus: CorpusStatistics, epochs: float | None
) -> Tree:
    """Let an update of an embedding fade before its pair comes again, or rare tokens learn their sentences by heart.

    Such a model lags while the rate is high, so the run has to go on until the rate is zero. A run with time for many
    `epochs` gets less decay, since it gets dropout too.
    """
    if train.optimizer != "muon" or not train.decays_to_zero or train.patience:
        return {}
    rate_per_epoch = in_force["train.learning_rate"] * corpus.epoch_tokens / _tokens_per_step(train, in_force, corpus)
    per_epoch = _DECAY_PER_EPOCH * (min(max(_EPOCHS_OF_FULL_DECAY / epochs, 0.5), 1) if epochs else 1)
    decay = round(min(per_epoch / rate_per_epoch, _MAX_EMBEDDING_DECAY), 2) if rate_per_epoch else 0
    return {"train.embedding_decay": decay} if decay > train.weight_decay else {}


def _length_and_warmup(
    train: TrainSettings, in_force: Mapping[str, Any], corpus: CorpusStatistics, tokens_in_time: float | None
) -> tuple[float, int]:
    """Return how many target tokens the run will see, and its steps of warm-up."""
    tokens_per_step = _tokens_per_step(train, in_force, corpus)
    tokens = min(
        tokens_in_time or math.inf,
        (train.max_epochs or math.inf) * corpus.epoch_tokens,
        (train.max_steps or math.inf) * tokens_per_step,
    )
    usual_warmup = 50 if train.optimizer == "muon" or train.init_from else 300
    return tokens, int(min(usual_warmup, tokens / tokens_per_step / 4))


def learning_rate(optimizer: str, dim: int) -> float:
    """Return the peak rate, to two digits. Past a `dim` of 128, Muon's falls as 1 / √dim and Adam's as 1 / dim."""
    ratio = min(1.0, 128 / dim)
    rates = {"muon": 0.01 * math.sqrt(ratio), "adam": 0.006 * ratio, "sgd": 0.5}
    return float(f"{rates[optimizer]:.2g}")


def sizes_for_dim(settings: Settings) -> Tree:
    """Choose the other sizes for model.dim: those of the widest candidate that is no wider, or else the smallest."""
    dim = settings.model.dim
    candidates = [_adapted(candidate, settings) for candidate in _CANDIDATES]
    narrow_enough = [sizes for sizes in candidates if sizes["dim"] <= dim]
    sizes = max(narrow_enough, key=lambda sizes: sizes["dim"], default=candidates[0])
    if not _has_even_heads(dim, sizes["heads"]):
        del sizes["heads"]
    return {f"model.{name}": value for name, value in sizes.items()}


def _batch_tokens(tokens_in_time: float | None, corpus: CorpusStatistics, threads: int, least: int = 1024) -> int:
    """Return the power of two from `least` to 8,192 that is nearest to the root of half the tokens in the time.

    So a run that is four times as long gets twice the steps, each twice as large, and an error in the measured speed
    seldom changes the batch. It is raised to 256 tokens for each thread, and then lowered to a sixteenth of the
    corpus, but never below 256.
    """
    for_time = min(max(math.sqrt((tokens_in_time or 0) / 2), least), 8192)
    wanted: int = max(2 ** round(math.log2(for_time)), 256 * threads)
    for_corpus: int = 2 ** int(math.log2(corpus.target_tokens / 16 + 1))
    return max(256, min(wanted, for_corpus))


def _dropout(epochs: float, embedding_decay: float) -> float:
    """Return 0.1 for each doubling of the epochs past 8, up to 0.3, rounded down to a multiple of 0.05.

    With a strong decay the second doubling adds nothing, since both in full keep a model from fitting its corpus.
    """
    doublings = math.log2(epochs / 8)
    if embedding_decay >= _STRONG_DECAY and doublings > 1:
        doublings = max(1, doublings - 1)
    return int(min(max(2 * doublings, 0), 6)) / 20


def _largest_sizes(settings: Settings, given: Mapping[str, Any], corpus: CorpusStatistics, budget: float) -> Tree:
    """Choose the largest candidate that there is time to train, and for which the corpus is large enough."""
    if "model.dim" in given:
        return sizes_for_dim(settings)
    given_sizes = {name: given[f"model.{name}"] for name in SIZES if f"model.{name}" in given}
    best, *larger = (_adapted(candidate, settings) | given_sizes for candidate in _CANDIDATES)
    for sizes in larger:
        needs = cost(settings.model.model_dump() | sizes, corpus)
        max_weights = min(
            budget / needs.operations / _MIN_TOKENS_SEEN_PER_WEIGHT,
            _MAX_WEIGHTS_PER_CORPUS_TOKEN * corpus.target_tokens,
        )
        if needs.weights <= max_weights and _has_even_heads(sizes["dim"], sizes["heads"]):
            best = sizes
    return {f"model.{name}": value for name, value in best.items()}


def _has_even_heads(dim: int, heads: int) -> bool:
    """Tell whether each head has an even width, which rotary positions need."""
    return dim % (2 * heads) == 0


def _adapted(candidate: tuple[int, ...], settings: Settings) -> dict[str, int]:
    """Adapt a candidate's layers, which are counted for a Transformer with an encoder, to this kind of model."""
    sizes, model = dict(zip(SIZES, candidate, strict=True)), settings.model
    if settings.task == "lm":
        sizes["decoder_layers"] += sizes.pop("encoder_layers") - 1
    for name, kind in (("encoder_layers", model.encoder), ("decoder_layers", model.decoder)):
        if name in sizes and kind != "transformer":
            sizes[name] = math.ceil(sizes[name] / 3)  # One recurrent layer does the work of several.
    return sizes


def cost(model: Mapping[str, Any], corpus: CorpusStatistics) -> Cost:
    """Estimate the cost of a model with these settings. Training takes 6 operations for each weight and token."""
    dim = model["dim"]
    layer_weights = {"transformer": dim * (4 * dim + 2 * model["ffn_dim"]), "bilstm": 6 * dim**2}
    encoder, decoder_layer = 0, layer_weights.get(model["decoder"], 8 * dim**2)
    if corpus.source_tokens:
        encoder = model["encoder_layers"] * layer_weights[model["encoder"]]
        decoder_layer += 4 * dim**2  # the attention over the source
    decoder, output = model["decoder_layers"] * decoder_layer, corpus.vocab_size * dim
    in_loss = (corpus.softmax_classes or corpus.vocab_size) * dim
    per_target_token = encoder * corpus.source_tokens / corpus.target_tokens + decoder + in_loss
    return Cost(weights=encoder + decoder + output, operations=6 * per_target_token * model["members"])
