"""The weights in training, with all else that an update changes and a checkpoint has to keep."""

import copy
from dataclasses import replace

from seq2seq import optim
from seq2seq.autodiff.tensor import array_of
from seq2seq.config.settings import Settings
from seq2seq.kernels import Array, Workers
from seq2seq.nn.encoder_decoder import EncoderDecoder
from seq2seq.nn.layers import Table
from seq2seq.nn.module import Parameter
from seq2seq.nn.network import Network
from seq2seq.optim.ema import EMA
from seq2seq.optim.optimizers import Optimizer
from seq2seq.optim.sharded import ShardedUpdate
from seq2seq.storage.loaded_model import LoadedModel


class TrainState:
    """`network` is trained, and `bundle` is validated and saved. They differ only if the weights are averaged."""

    def __init__(self, settings: Settings, loaded: LoadedModel, workers: Workers) -> None:
        self.network, self.loaded, self._average = loaded.network, loaded, None
        if horizon := settings.train.average_steps:
            self.loaded = replace(loaded, network=copy.deepcopy(loaded.network))
        frozen = _frozen(settings, self.network)
        self._trained = {name: one for name, one in self.network.parameters().items() if one not in frozen}
        if horizon:
            means = self.loaded.network.parameters()
            self._average = EMA(self._trained.values(), (means[name] for name in self._trained), horizon, workers)
        self.optimizer = _optimizer(settings, list(self._trained.values()))
        self.update = ShardedUpdate(self.optimizer, workers, settings.train.precision == "bfloat16")

    def apply(self, scale: float) -> None:
        self.update.apply(scale)
        if self._average:
            self._average.update(self.optimizer._steps)

    def state(self) -> dict[str, Array]:
        """Views of what `bundle` lacks, named by their parameters so that files do not depend on the flat order."""
        views = {kind: self.optimizer._views(flat) for kind, flat in self.optimizer._state.items()}
        if self._average:
            views["live"] = {parameter: array_of(parameter) for parameter in self._trained.values()}
        return {f"{name}.{kind}": views[kind][parameter] for name, parameter in self._trained.items() for kind in views}


def _frozen(settings: Settings, network: Network) -> set[Parameter]:
    vectors, frozen = settings.model.vectors, set[Parameter]()
    if vectors.freeze and vectors.target:
        frozen.add(network.embedding.weight)
    if vectors.freeze and vectors.source and isinstance(network, EncoderDecoder):
        frozen.add(network.source_embedding.weight)
    return frozen


def _optimizer(settings: Settings, parameters: list[Parameter]) -> Optimizer:
    train = settings.train
    decay, norm, value = train.weight_decay, train.clip_norm, train.clip_value
    if train.optimizer == "sgd":
        return optim.SGD(parameters, train.learning_rate, weight_decay=decay, clip_norm=norm, clip_value=value)
    if train.optimizer == "adam":
        return optim.Adam(parameters, betas=train.betas, weight_decay=decay, clip_norm=norm, clip_value=value)
    tables = [parameter for parameter in parameters if isinstance(parameter, Table)]
    return optim.Muon(
        parameters, embeddings=tables, betas=train.betas, weight_decay=decay, clip_norm=norm, clip_value=value
    )
