"""Everything that a training step changes: the weights, the optimizer's state, and the average of the weights."""

import copy
from collections.abc import Sequence
from dataclasses import replace

from seq2seq import kernels
from seq2seq.autodiff import Variable
from seq2seq.autodiff.tensor import array_of
from seq2seq.config.settings import Settings, TrainSettings
from seq2seq.kernels import Array, Workers
from seq2seq.nn.network import Network, token_tables
from seq2seq.optim.adapters import Adapter, LastRows
from seq2seq.optim.ema import EMA
from seq2seq.optim.muon import MuonRule
from seq2seq.optim.rules import AdamRule, Hyperparameters, SGDRule, UpdateRule
from seq2seq.optim.sharded import ShardedUpdate
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.training import freezing, low_rank


class TrainState:
    """`network` is what the optimizer updates, and `loaded` is the model that is validated and saved.

    They share their weights, unless `train.average_steps` is set. Then `loaded` holds a moving average of them.
    Frozen weights are left out of the optimizer and of the average, so they get no gradient and never change.
    With `train.lora_rank`, the optimizer updates the steps of adapters in place of the weights.
    """

    def __init__(self, settings: Settings, loaded: LoadedModel, workers: Workers) -> None:
        train = settings.train
        self.network, self.loaded = loaded.network, loaded
        self._trainable = freezing.trainable_parameters(self.network, settings)
        self._optimized: dict[str, Variable] = dict(self._trainable)
        tables: list[Variable] = [parameter for parameter in self._trainable.values() if parameter.is_table]
        self._adapters: dict[str, Adapter] = {}
        if train.lora_rank:
            self._adapters = low_rank.adapters_for(loaded, self._trainable, train.lora_rank, settings.seed)
            self._trainable = {name: self._trainable[name] for name in self._adapters}
            self._optimized = {
                f"{name}.{part}": step for name, one in self._adapters.items() for part, step in one.steps.items()
            }
            tables = [one.steps["rows"] for one in self._adapters.values() if isinstance(one, LastRows)]
        self._ema: EMA | None = None
        if train.average_steps:
            self.loaded = replace(loaded, network=copy.deepcopy(loaded.network))
            averages = self.loaded.network.parameters()
            trainable_averages = [averages[name] for name in self._trainable]
            self._ema = EMA(self._trainable.values(), trainable_averages, train.average_steps, workers)
        self._rule = _update_rule(train, self.network, list(self._optimized.values()), tables)
        self.update = ShardedUpdate(self._rule, workers, train.precision == "bfloat16", list(self._adapters.values()))

    @property
    def optimizer_steps(self) -> int:
        """The number of updates so far. Skipped batches do not count."""
        return self._rule.steps

    def apply(self, scale: float, learning_rate: float) -> None:
        """Update the weights by the gradient in `update` times `scale`, and then update their average."""
        self.update.apply(scale, learning_rate)
        if self._ema:
            self._ema.update(self.optimizer_steps)

    def arrays(self) -> dict[str, Array]:
        """Return views of the arrays that a checkpoint needs besides the weights in `loaded`.

        Their names, such as `embedding.weight.mean`, keep the file independent of the order of the flat buffers.
        """
        views = self._rule.state()
        arrays = {f"{name}.{kind}": views[kind][index] for index, name in enumerate(self._optimized) for kind in views}
        if self._ema:
            arrays |= {f"{name}.live": array_of(parameter) for name, parameter in self._trainable.items()}
        for name, adapter in self._adapters.items():
            arrays |= {f"{name}.{part}": array for part, array in adapter.state().items()}
        return arrays

    def restore(self, name: str, array: Array, optimizer_steps: int) -> None:
        """Set one of the `arrays`, and the count of steps. Taking a checkpoint one array at a time spares memory."""
        kernels.copy_into(self.arrays()[name], array)
        self._rule.steps = optimizer_steps

    def frozen_summary(self) -> str | None:
        """Return a sentence for the log that says which weights are frozen, or None if all are trained."""
        return low_rank.summary(self._adapters) if self._adapters else freezing.summary(self.network, self._trainable)


def _update_rule(
    train: TrainSettings, network: Network, parameters: Sequence[Variable], tables: Sequence[Variable]
) -> UpdateRule:
    decays: dict[Variable, float] = {}
    if train.embedding_decay is not None:
        decays = dict.fromkeys(token_tables(network), train.embedding_decay)
    hyperparameters = Hyperparameters(
        train.weight_decay, train.clip_norm, train.clip_value, train.betas, own_decays=decays
    )
    if train.optimizer == "sgd":
        return SGDRule(parameters, hyperparameters)
    if train.optimizer == "adam":
        return AdamRule(parameters, hyperparameters)
    return MuonRule(parameters, hyperparameters, tables)
