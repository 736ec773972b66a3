"""`s2s export --format ctranslate2`: write a Transformer as a folder that CTranslate2 runs, and check the result."""

import logging
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from seq2seq import files
from seq2seq.config.model import ModelConfig
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.errors import InputError, TrainingError, needs_extra
from seq2seq.interop import ctranslate2_example, ctranslate2_specs
from seq2seq.models.language_model import LanguageModel
from seq2seq.nn.encoder_decoder import EncoderDecoder
from seq2seq.nn.network import Network
from seq2seq.storage.loaded_model import LoadedModel

log = logging.getLogger(__name__)

_TOLERANCE = 0.01  # nats a token
_CHECKED_LENGTHS = (2, 7, 19)  # the export is checked on one random line of each length

Lines = list[list[int]]  # the token ids of each line, without EOS


def export(loaded: LoadedModel, output: Path) -> None:
    """Write the model, its tokenizers and an example program. The folder is kept only if CTranslate2 agrees with us."""
    _require_exportable(loaded.network.config)
    with needs_extra("ctranslate2", "Exporting to CTranslate2"):
        import ctranslate2
    exporter = _EXPORTERS[type(loaded.network)](ctranslate2, loaded)
    with files.new_folder(output) as folder:
        folder.mkdir()
        exporter.write(folder)
        difference = exporter.largest_difference(folder)
        if not difference < _TOLERANCE:
            raise TrainingError(
                f"CTranslate2 {ctranslate2.__version__} computes other results from this model (by up to "
                f"{difference:.2g} nats a token), so the export is not kept. Try another version of it."
            )
    log.info(
        "Exported to %s, and checked: log-probabilities agree within %.0e. See example.py there.", output, difference
    )
    if loaded.text.protections:
        log.warning(
            "The exported model lacks the protections for real text, which s2s applies around it: %s. It has no "
            "confidence and no warnings either, and translates as `s2s test --raw` does.",
            ", ".join(loaded.text.protections),
        )


def _require_exportable(config: ModelConfig) -> None:
    if config.type:
        raise InputError(
            f"This model is of the type '{config.type}', whose code is in a plugin. CTranslate2 runs only the built-in "
            "Transformer, so translate with `s2s test`, or train a model without model.type."
        )
    if {config.encoder, config.decoder} - {"transformer", None}:
        raise InputError(
            f"CTranslate2 runs Transformers, and has no recurrent layers. This is a {config.describe()}. "
            "To get a Transformer, train with --set model.decoder=transformer."
        )
    if config.members > 1:
        raise InputError("CTranslate2 runs no ensemble. To get a single network, train with --set model.members=1.")


class _Exporter(ABC):
    """Exports one class of network to the class of CTranslate2 that runs it."""

    def __init__(self, ctranslate2: Any, loaded: LoadedModel) -> None:
        self.ctranslate2, self.loaded = ctranslate2, loaded
        self.source_tokens, self.target_tokens = _vocabularies(loaded.tokenizers)

    def write(self, folder: Path) -> None:
        spec, tokenizer = self.model_spec(), self.loaded.tokenizers.target
        spec.config.bos_token = self.target_tokens[tokenizer.start]
        spec.config.eos_token = self.target_tokens[tokenizer.end]
        spec.config.unk_token = self.target_tokens[tokenizer.unknown if tokenizer.unknown >= 0 else tokenizer.end]
        spec.config.layer_norm_epsilon = 1e-6 if self.loaded.network.config.norm == "rms" else 1e-5
        spec.validate()
        spec.optimize()  # stores tied weights once
        spec.save(str(folder))
        for name, content in ctranslate2_example.files(self.loaded, self.example()).items():
            (folder / name).write_bytes(content)

    def largest_difference(self, folder: Path) -> float:
        """Score random lines with the export and with the model, and return the largest gap in a log-probability."""
        network, tokenizers, rng = self.loaded.network, self.loaded.tokenizers, np.random.default_rng(0)
        lengths = [min(length, network.config.context or length) for length in _CHECKED_LENGTHS]
        sources = [rng.choice(tokenizers.source.visible(), length).tolist() for length in lengths]
        targets = [rng.choice(tokenizers.target.visible(), length).tolist() for length in lengths]
        results, batch = self.score(folder, sources, targets)
        theirs = np.concatenate([result.log_probs for result in results])
        return float(np.abs(theirs - network.token_log_probs(batch)).max())

    @abstractmethod
    def model_spec(self) -> Any:
        """Return CTranslate2's specification of the model, with its weights and vocabularies."""

    @abstractmethod
    def example(self) -> ctranslate2_example.Usage:
        """Return the part of example.py that runs the model."""

    @abstractmethod
    def score(self, folder: Path, sources: Lines, targets: Lines) -> tuple[Any, Batch]:
        """Score the lines with the export. Return its results, and the batch in which we score the same tokens."""


class _TranslatorExporter(_Exporter):
    def model_spec(self) -> Any:
        specs, network = self.ctranslate2.specs, self.loaded.network
        encoder = ctranslate2_specs.encoder_spec(specs, network)
        spec = specs.TransformerSpec(encoder, ctranslate2_specs.decoder_spec(specs, network, cross_attention=True))
        spec.register_source_vocabulary(self.source_tokens)
        spec.register_target_vocabulary(self.target_tokens)
        spec.config.add_source_eos = True
        spec.config.decoder_start_token = self.target_tokens[network.config.start_token]
        return spec

    def example(self) -> ctranslate2_example.Usage:
        return ctranslate2_example.translating()

    def score(self, folder: Path, sources: Lines, targets: Lines) -> tuple[Any, Batch]:
        translator, tokenizers = (
            self.ctranslate2.Translator(str(folder), compute_type="float32"),
            self.loaded.tokenizers,
        )
        results = translator.score_batch(_spelt(sources, self.source_tokens), _spelt(targets, self.target_tokens))
        return results, Batch(
            PackedSequences.of([[*ids, tokenizers.source.end] for ids in sources]),
            PackedSequences.of([[*ids, tokenizers.target.end] for ids in targets]),
        )


class _GeneratorExporter(_Exporter):
    def model_spec(self) -> Any:
        specs = self.ctranslate2.specs
        decoder = ctranslate2_specs.decoder_spec(specs, self.loaded.network, cross_attention=False)
        spec = specs.TransformerDecoderModelSpec(decoder)
        spec.register_vocabulary(self.target_tokens)
        return spec

    def example(self) -> ctranslate2_example.Usage:
        context = self.loaded.network.config.context
        assert context
        return ctranslate2_example.generating(max_length=min(context // 2, 100))

    def score(self, folder: Path, sources: Lines, targets: Lines) -> tuple[Any, Batch]:
        generator = self.ctranslate2.Generator(str(folder), compute_type="float32")
        results = generator.score_batch(_spelt(targets, self.target_tokens))
        inputs, outputs = [ids[:-1] for ids in targets], [ids[1:] for ids in targets]
        return results, Batch(PackedSequences.of(inputs), PackedSequences.of(outputs))


_EXPORTERS: dict[type[Network], type[_TranslatorExporter | _GeneratorExporter]] = {
    EncoderDecoder: _TranslatorExporter,
    LanguageModel: _GeneratorExporter,
}


def _vocabularies(tokenizers: Tokenizers) -> tuple[list[str], list[str]]:
    """Return the source and target tokens as CTranslate2 is to know them.

    It identifies a token by its text, and has one text for each of UNK, BOS and EOS on both sides. So these get the
    target's spelling, and are renamed if an ordinary word is spelt the same.
    """
    source, target = list(tokenizers.source.tokens()), list(tokenizers.target.tokens())
    for reserved in ("unknown", "start", "end"):
        source_id, target_id = getattr(tokenizers.source, reserved), getattr(tokenizers.target, reserved)
        if source_id >= 0 and target_id >= 0:
            name = target[target_id]
            source[source_id] = target[target_id] = ""
            source[source_id] = target[target_id] = f"{name} mark" if name in source or name in target else name
    return source, target


def _spelt(lines: Lines, vocabulary: list[str]) -> list[list[str]]:
    return [[vocabulary[id] for id in ids] for ids in lines]
