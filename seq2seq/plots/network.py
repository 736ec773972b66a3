"""The graph of one of our networks: from the tokens to the logits."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

from seq2seq import models
from seq2seq.autodiff.tensor import array_of
from seq2seq.config import choices, sizing
from seq2seq.config.loading import Tree, check, flatten, override, read_config
from seq2seq.config.model_choices import model_config_for
from seq2seq.config.settings import Settings, SideTokenizer
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.data.tokenizers.pair import reuse
from seq2seq.data.tokenizers.subwords import DEFAULT_VOCAB_SIZE
from seq2seq.errors import InputError
from seq2seq.graph import storage
from seq2seq.graph.contents import Contents
from seq2seq.graph.tracing import Tokens, trace
from seq2seq.nn.encoder_decoder import EncoderDecoder
from seq2seq.nn.network import Network, Regularization
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.storage.model_folder import find_model, read_model

log = logging.getLogger(__name__)

MAX_PARAMETERS = 500_000_000  # of a network that is built only to be drawn
_USUAL_CHARACTERS = 100


def find_graph(model: str | None, config: str | None, assignments: Sequence[str]) -> Contents:
    """Return the graph that `s2s visualize` draws for its options --model, --config and --set.

    `model` is a graph file or a model. A config stands for the model that it has trained, if there is one and no
    setting is overridden. Otherwise it stands for the network that training would start with.
    """
    if model is not None:
        path = Path(model).expanduser()
        return storage.read(path) if storage.is_graph(path) else graph_of(read_model(find_model(model)).network)
    settings = {} if config is None else read_config(config)
    run = settings.get("output")
    if not assignments and isinstance(run, str) and Path(run, "model").expanduser().is_dir():
        return graph_of(read_model(find_model(run)).network)
    for assignment in assignments:
        override(settings, assignment)
    return graph_of(network_of(settings))


def find_trained_model(model: str | None, config: str | None) -> LoadedModel:
    """Load the model that `config` has trained, or else the one at the path `model`."""
    return read_model(find_model(check(Settings, read_config(config)).output if config else str(model)))


def network_of(config: Tree) -> Network:
    """The network that training would start with. No corpus is read, or has to be named."""
    data = config.get("data", {})
    filled = config | {"data": {"train": "unread"} | data} if isinstance(data, dict) else config
    asked = check(Settings, {"output": "unwritten"} | filled)
    if asked.train.init_from:
        return read_model(find_model(asked.train.init_from)).network
    given = flatten(asked, given_only=True)
    settings = choices.resolve(given, chosen := choices.choose(given, None))
    if settings.model.preset == "auto":
        settings = choices.resolve(given, chosen | sizing.shape_for_width(settings))
        if "model.dim" not in given:
            log.info("The model is drawn at its smallest. With a large corpus and much time, training chooses more.")
    tokenizer = settings.data.tokenizer
    if tokenizer.source or tokenizer.target:
        source_size = _vocab_size(tokenizer.source or tokenizer, "source vocabulary")
        shape = model_config_for(
            settings, _vocab_size(tokenizer.target or tokenizer, "target vocabulary"), source_size, 0
        )
    else:
        shape = model_config_for(settings, _vocab_size(tokenizer, "vocabulary"), None, 0)
    network = models.build(shape)
    if (count := sum(array_of(parameter).size for parameter in network.parameters().values())) > MAX_PARAMETERS:
        raise InputError(
            f"The model has {count:,} parameters, past the limit of {MAX_PARAMETERS:,} for drawing a config."
        )
    network.initialize(settings.seed)
    return network


def graph_of(network: Network) -> Contents:
    # Lengths that no width could be taken for, so that they can be shown as letters.
    widths = {size for parameter in network.parameters().values() for size in parameter.shape}
    lengths = (length for length in itertools.count(3) if length not in widths)
    embedding = network.embedding
    if isinstance(network, EncoderDecoder):
        source = Tokens("source", next(lengths), network.source_embedding, network.source_embedding.weight)
        inputs = [source, Tokens("target", next(lengths), embedding, embedding.weight)]
    else:
        inputs = [Tokens("text", min(next(lengths), network.config.context or 1), embedding, embedding.weight)]
    batch = Batch(PackedSequences.of([[0] * inputs[0].length]), PackedSequences.of([[0] * inputs[-1].length]))

    def forward() -> None:
        network.logits(network._teacher_force(batch, Regularization()))

    return trace(network, forward, inputs, network.config.describe())


def _vocab_size(tokenizer: SideTokenizer, what: str) -> int:
    if tokenizer.path and (path := Path(tokenizer.path).expanduser()).is_file():
        return reuse(path, tokenizer.type).size
    size = tokenizer.vocab_size or (_USUAL_CHARACTERS if tokenizer.type == "char" else DEFAULT_VOCAB_SIZE)
    log.info("The %s is drawn with %s tokens. With a corpus it may have another size.", what, f"{size:,}")
    return size
