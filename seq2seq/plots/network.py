"""Finding or building the network that `s2s visualize` draws, and tracing its forward pass into a graph."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from seq2seq import models, tasks
from seq2seq.autodiff.tensor import array_of
from seq2seq.config.loading import Tree, check, override, read_config
from seq2seq.config.model_choices import model_config_for
from seq2seq.config.settings import Settings, SideTokenizer
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.data.tokenizers.pair import reuse
from seq2seq.data.tokenizers.subwords import DEFAULT_VOCAB_SIZE
from seq2seq.errors import InputError
from seq2seq.graph import storage
from seq2seq.graph.contents import Contents
from seq2seq.graph.tracing import Tokens, trace
from seq2seq.nn.network import Network
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.storage.model_folder import find_model, read_model

log = logging.getLogger(__name__)

MAX_PARAMETERS = 500_000_000  # A network that is built only to be drawn may have this many parameters.
_CHARACTER_VOCAB_SIZE = 100  # A vocabulary of characters is drawn with this size, since no corpus is read.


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
    """Build the network that training would start with. No corpus is read, and the config need not name one."""
    data = config.get("data", {})
    with_corpus = config | {"data": {"train": "unread"} | data} if isinstance(data, dict) else config
    asked = check(Settings, {"output": "unwritten"} | with_corpus)
    if asked.train.init_from:
        return read_model(find_model(asked.train.init_from)).network
    settings = tasks.settings_without_corpus(asked)
    if settings.model.preset == "auto" and "dim" not in asked.model.model_fields_set:
        log.info("The model is drawn at its smallest. With a large corpus and much time, training chooses more.")

    tokenizer, source_size = settings.data.tokenizer, None
    if tokenizer.source or tokenizer.target:
        source_size = _vocab_size(tokenizer.source or tokenizer, "source vocabulary")
        vocab_size = _vocab_size(tokenizer.target or tokenizer, "target vocabulary")
    else:
        vocab_size = _vocab_size(tokenizer, "vocabulary")
    network = models.build(model_config_for(settings, vocab_size, source_size, start_token=0))
    if (count := sum(array_of(parameter).size for parameter in network.parameters().values())) > MAX_PARAMETERS:
        raise InputError(
            f"The model has {count:,} parameters, past the limit of {MAX_PARAMETERS:,} for drawing a config."
        )
    network.initialize(settings.seed)
    return network


def graph_of(network: Network) -> Contents:
    """Trace the forward pass of one dummy example, from the token ids to the logits.

    The members of an ensemble are alike, so the first stands for all.
    """
    title, network = network.config.describe(), network.independent_parts()[0]
    embeddings, context = network.embeddings(), network.config.context
    inputs = [
        Tokens(side if len(embeddings) > 1 else "text", min(length, context or length), embedding, embedding.weight)
        for (side, embedding), length in zip(embeddings.items(), _unused_sizes(network), strict=False)
    ]
    batch = Batch(PackedSequences.of([[0] * inputs[0].length]), PackedSequences.of([[0] * inputs[-1].length]))
    return trace(network, lambda: network.logits(batch), inputs, title)


def _unused_sizes(network: Network) -> Iterator[int]:
    """Yield numbers that are not the size of a weight's axis, or a setting such as the number of heads.

    The dummy example has these lengths. So an axis of such a size is the sequence's, and is shown as a letter.
    """
    used = {size for parameter in network.parameters().values() for size in parameter.shape}
    used |= {value for value in network.config.model_dump().values() if isinstance(value, int)}
    return (size for size in itertools.count(3) if size not in used)


def _vocab_size(tokenizer: SideTokenizer, what: str) -> int:
    """Return the size of the tokenizer's file if it has one, and otherwise log the size that is assumed."""
    if tokenizer.path and (path := Path(tokenizer.path).expanduser()).is_file():
        return reuse(path, tokenizer.type).size
    size = tokenizer.vocab_size or (_CHARACTER_VOCAB_SIZE if tokenizer.type == "char" else DEFAULT_VOCAB_SIZE)
    log.info("The %s is drawn with %s tokens. With a corpus it may have another size.", what, f"{size:,}")
    return size
