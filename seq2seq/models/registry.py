"""From a model's config to its network, for the built-in models and for those that plugins register."""

import re
from collections.abc import Callable
from typing import TypeVar, cast

from seq2seq import plugins
from seq2seq.config.model import ModelConfig
from seq2seq.errors import ArgumentTypeError, InputError
from seq2seq.models.checks import check_attributes, check_computation
from seq2seq.models.ensemble import EnsembleNetwork
from seq2seq.models.language_model import LanguageModel
from seq2seq.nn.encoder_decoder import EncoderDecoder
from seq2seq.nn.network import Network

ModelClass = TypeVar("ModelClass", bound=type[EncoderDecoder])

_BUILT_IN: dict[str, type[Network]] = {"translation": EncoderDecoder, "lm": LanguageModel}


def register_model(name: str) -> Callable[[ModelClass], ModelClass]:
    """Return a class decorator that makes a subclass of `nn.EncoderDecoder` available as `model.type: name`."""
    if not isinstance(name, str):
        raise ArgumentTypeError('register_model takes the name of the type, as in @register_model("pointer").')
    if not re.fullmatch(plugins.TYPE_NAME, name):
        raise InputError(f"The name of a model type is up to 100 letters, digits, dots, - and _, not {name!r:.120}.")

    def register(model: ModelClass) -> ModelClass:
        if not (isinstance(model, type) and issubclass(model, EncoderDecoder)):
            raise ArgumentTypeError(f"The model type {name} must be a subclass of seq2seq.nn.EncoderDecoder.")
        if not (isinstance(model.Config, type) and issubclass(model.Config, ModelConfig)):
            raise ArgumentTypeError(
                f"The Config of the model type {name} must be a subclass of seq2seq.nn.ModelConfig."
            )
        for field, declared in model.Config.model_fields.items():
            inherited = ModelConfig.model_fields.get(field)
            if declared.is_required() and not (inherited and inherited.is_required()):
                raise InputError(f"The field {field} in the Config of the model type {name} needs a default.")
        plugins.add_model_type(name, model)
        return model

    return register


def build(config: ModelConfig) -> Network:
    """Return the network that the config describes. Its weights have yet to be initialised or loaded."""
    if config.members > 1:
        of_one = config.model_copy(update={"members": 1})
        return EnsembleNetwork(config, [cast(EncoderDecoder, build(of_one)) for _ in range(config.members)])
    if not config.type:
        return _BUILT_IN[config.task](config)
    model: EncoderDecoder = plugins.model_type(config.type)(config)
    check_attributes(model, config.type)
    return model


def build_new(config: ModelConfig, seed: int) -> Network:
    """Return the network with its starting weights. A registered one is first tried on a few made-up pairs."""
    network = build(config)
    network.initialize(seed)
    if config.type:
        check_computation(cast(EncoderDecoder, network.independent_parts()[0]), config.type)
    return network
