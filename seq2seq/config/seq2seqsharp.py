"""Translating Seq2SeqSharp's JSON configs, old and new, into our settings. docs/seq2seqsharp.md lists the keys."""

import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from seq2seq.config.units import Amount, Count, Share, Whole
from seq2seq.errors import InputError

log = logging.getLogger(__name__)

Value = TypeVar("Value")

NOT_OURS = "s2s cannot open Seq2SeqSharp's .NET model files; train again from the same config, into a new folder."
_STACKS = {"bilstm": "bilstm", "attentionlstm": "lstm", "transformer": "transformer"}


def is_theirs(tree: Mapping[str, Any]) -> bool:
    """Tell whether this is one of Seq2SeqSharp's configs, all of which have the key ModelFilePath."""
    return any(str(key).lower() == "modelfilepath" for key in tree)


def command_defaults(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Return what such a config says to the commands other than `train`, by the names of their options."""
    keys = _Keys(tree)
    return {name: value for name, value in _command_defaults(keys).items() if value}


def translate(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Return our settings, with None for those left open. Warn of the keys that have no effect."""
    keys = _Keys(tree)
    is_new = keys.has("Task")  # Older versions call it TaskName, and have other defaults.
    keys.text("Task", "TaskName")  # These count as read, though our subcommand decides what is done.
    _command_defaults(keys)
    settings = {
        "output": _output(keys),
        "data": _data(keys, is_new),
        "model": _model(keys, is_new),
        "train": _train(keys),
    }
    if keys.text("ProcessorType").upper() in ("GPU", "CUDA"):
        log.warning("ProcessorType asks for a GPU, and there is none to use, so the CPU is used.")
    if unread := keys.unread():
        log.warning("These keys of Seq2SeqSharp have no effect here: %s.", ", ".join(unread))
    return settings


class _Keys:
    """Their keys, in any letter case. A null or empty value counts as absent. It remembers which keys were read."""

    def __init__(self, tree: Mapping[str, Any]) -> None:
        self._names = {str(key).lower() for key in tree}
        self._given: dict[str, tuple[str, Any]] = {}
        self._read: set[str] = set()
        for key, value in tree.items():
            name = str(key).lower()
            if value not in (None, "", []) and self._given.setdefault(name, (str(key), value))[1] != value:
                raise InputError(f"{self._given[name][0]} and {key} are the same key. Remove one of them.")

    def has(self, name: str) -> bool:
        return name.lower() in self._names

    def get(self, kind: Any, default: Value, *names: str) -> Value:
        """Return the value of the first of these keys that has one, as a `kind`. Newer names are listed first."""
        self._read.update(name.lower() for name in names)
        for name, value in filter(None, (self._given.get(name.lower()) for name in names)):
            try:
                checked: Value = TypeAdapter(kind).validate_python(value)
            except ValidationError as error:
                problem = error.errors()[0]["msg"].removeprefix("Value error, ").removeprefix("Input ")
                raise InputError(f"{name} {problem.partition(', unable to')[0]} (got {value!r:.80}).") from None
            return checked
        return default

    def size(self, default: int, *names: str) -> int:
        """Return a count. Their files write 0 or -1 where they give none, and that means the default."""
        return next((size for size in [self.get(int, 0, name) for name in names] if size > 0), default)

    def text(self, *names: str) -> str:
        return str(self.get(str | int, "", *names)).strip()

    def path(self, *names: str) -> str | None:
        return self.text(*names).replace("\\", os.sep) or None

    def unread(self) -> list[str]:
        return [name for key, (name, value) in self._given.items() if key not in self._read and value is not False]


def _command_defaults(keys: _Keys) -> dict[str, Any]:
    return {
        "input": keys.path("InputTestFile"),
        "output": keys.path("OutputFile", "OutputTestFile"),
        "picture": keys.path("VisualizeNNFilePath"),
        "beam": keys.size(1, "BeamSearchSize", "BeamSearch"),
    }


def _output(keys: _Keys) -> str:
    path = keys.path("ModelFilePath") or "Seq2Seq.Model"
    if Path(path).is_file():
        raise InputError(f"ModelFilePath: {path} is a file, but here it names the run folder. {NOT_OURS}")
    if os.name != "nt" and re.match("[A-Za-z]:/", path):
        raise InputError(f"ModelFilePath: {path} is on a Windows drive, which this machine lacks. Name a folder here.")
    return path


def _data(keys: _Keys, is_new: bool) -> dict[str, Any]:
    languages = keys.text("SrcLang"), keys.text("TgtLang")
    train, valid = keys.path("TrainCorpusPath"), keys.path("ValidCorpusPaths", "ValidCorpusPath") or ""
    source, target = [
        {"type": "word", "path": keys.path(f"{side}Vocab"), "vocab_size": keys.size(45_000, f"{side}VocabSize")}
        for side in ("Src", "Tgt")
    ]
    limits = [keys.size(32, f"Max{side}SentLength", "MaxSentLength") for side in ("Src", "Tgt")]
    if limits[0] != limits[1]:
        log.warning("MaxSrcSentLength and MaxTgtSentLength differ; the higher, %d, holds for both.", max(limits))
    tokenizer: dict[str, Any] = {"source": source, "target": target}
    if keys.get(bool, False, "SharedEmbeddings"):
        tokenizer = target if target["path"] else source
    valid_folders = [path.strip() for path in valid.split(";") if path.strip()]
    return {
        "train": _corpora(train, *languages) if train else None,
        "valid": [corpus for folder in valid_folders for corpus in _corpora(folder, *languages)] or "none",
        "source_lang": languages[0] or None,
        "target_lang": languages[1] or None,
        "lowercase": not is_new,
        "max_length": max(*limits, 2) - 1,
        "shuffle_block": keys.size(0, "ShuffleBlockSize") or None,
        "tokenizer": tokenizer,
    }


def _corpora(folder: str, source: str, target: str) -> list[dict[str, str]]:
    """List the pairs of .snt files at the top of a folder. No other file counts: test sets often lie beside them."""
    files = {path.name.lower(): path for path in sorted(Path(folder).expanduser().glob("*")) if path.name[0] != "."}
    source_suffix, target_suffix = f".{source.lower()}.snt", f".{target.lower()}.snt"
    pairs = []
    for name, path in files.items():
        if target and name.endswith(source_suffix):
            expected = str(path)[: -len(source_suffix)] + target_suffix  # An error names it if it is missing.
            found = files.get(name.removesuffix(source_suffix) + target_suffix, expected)
            pairs.append({"source": str(path), "target": str(found)})
    return pairs or [{"path": folder}]  # The folder's reader will say what is wrong.


def _model(keys: _Keys, is_new: bool) -> dict[str, Any]:
    dim = keys.size(128, "HiddenSize")
    vectors = {side: keys.path(f"{key}EmbeddingModelFilePath") for side, key in (("source", "Src"), ("target", "Tgt"))}
    source_dim, target_dim = (keys.size(128, f"{side}EmbeddingDim", "WordVectorSize") for side in ("Src", "Tgt"))
    return {
        "encoder": _stack(keys, "EncoderType", "BiLSTM", ("BiLSTM", "Transformer")),
        "decoder": _stack(
            keys, "DecoderType", "Transformer" if is_new else "AttentionLSTM", ("AttentionLSTM", "Transformer")
        ),
        "encoder_layers": keys.get(Count, 1, "EncoderLayerDepth"),
        "decoder_layers": keys.get(Count, 1, "DecoderLayerDepth"),
        "dim": dim,
        "ffn_dim": keys.size(4 * dim, "IntermediateSize"),
        "heads": keys.size(8, "MultiHeadNum"),
        "source_embedding_dim": None if vectors["source"] else source_dim,  # Vectors have their own width.
        "embedding_dim": None if vectors["target"] else target_dim,
        "vectors": vectors,
        "layer_norm": True,
        "coverage": keys.get(bool, False, "EnableCoverageModel"),
        "dropout": keys.get(Share, 0.1, "DropoutRatio"),
    }


def _stack(keys: _Keys, key: str, default: str, choices: tuple[str, str]) -> str:
    kind = keys.text(key) or default
    if kind.lower() not in map(str.lower, choices):
        raise InputError(f"{key} should be {' or '.join(choices)} (got {kind!r:.80}).")
    return _STACKS[kind.lower()]


def _train(keys: _Keys) -> dict[str, Any]:
    # Their batch is what one device takes at a time, and ours is all that goes into one update.
    parts = len(keys.text("DeviceIds").split(",")) * keys.size(1, "UpdateFreq")
    tokens, sentences = keys.size(0, "MaxTokenSizePerBatch"), keys.size(1, "BatchSize")
    cosine, decay_steps = keys.text("LearningRateType").lower() == "cosinedecay", keys.size(0, "LearningRateDecaySteps")
    done = keys.get(Whole, 0, "WeightsUpdateCount")
    return {
        **({"batch_tokens": tokens * parts} if tokens else {"batch_sentences": sentences * parts}),
        "optimizer": "adam",
        "learning_rate": keys.get(Amount, 0.0003, "StartLearningRate", "LearningRate"),
        "betas": [keys.get(Share, 0.9, "Beta1"), keys.get(Share, 0.999, "Beta2")],
        "weight_decay": 0.0,
        "schedule": "cosine" if cosine else "inverse_sqrt",
        "warmup_steps": keys.get(Whole, 8000, "WarmUpSteps"),
        "schedule_start": done,
        "label_smoothing": keys.get(Share, 0.0, "LabelSmooth"),
        "r_drop": 0.0,
        "clip_value": keys.get(Amount, 3.0, "GradClip"),
        "gradient_per": "sentence",
        "max_epochs": keys.get(Count, 100, "MaxEpochNum"),
        "max_steps": max(decay_steps - done, 1) if cosine and decay_steps else None,
        "checkpoint_every": ["1h", "epoch"],
    }
