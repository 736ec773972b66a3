"""The `model` section of a config: the model's own fields, and the settings that only training uses."""

import functools
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from seq2seq import plugins
from seq2seq.config.model import ModelConfig, ModelFields, config_class
from seq2seq.config.section import Section
from seq2seq.config.units import Count, PathName, Share


class VectorSettings(Section):
    """The files of pretrained word vectors that the embeddings start from."""

    source: PathName | None = None
    target: PathName | None = None
    freeze: bool = False


class ModelSettings(ModelFields):
    """The fields that a registered type adds are kept as pydantic's extra fields."""

    model_config = ConfigDict(extra="allow")

    preset: Literal["auto", "tiny", "small", "base"] = "auto"
    vectors: VectorSettings = Field(default_factory=VectorSettings)
    context: Annotated[Count, Field(le=2**14)] = 128
    dropout: Share = 0.1
    input_dropout: Share | None = None

    @model_validator(mode="before")
    @classmethod
    def _check_extra_fields(cls, given: Any) -> Any:
        """Check the other keys against the type's fields.

        If the type's plugin is not loaded, they are kept unchecked, so that a run can be reported on without it.
        """
        if not isinstance(given, Mapping):
            return given
        name, extra = given.get("type"), {key: value for key, value in given.items() if key not in cls.model_fields}
        if not extra or (name is not None and not (isinstance(name, str) and plugins.has_model_type(name))):
            return given
        checked = _extra_schema(config_class(name)).model_validate(extra)
        return {**given, **checked.model_dump(mode="json", exclude_unset=True)}

    @model_validator(mode="after")
    def _has_an_encoder(self) -> Self:
        if not (self.encoder and self.encoder_layers):
            raise ValueError("needs an encoder, and model.encoder_layers of at least 1. A language model ignores them")
        return self


@functools.cache
def _extra_schema(config: type[ModelConfig]) -> type[BaseModel]:
    """Return a schema of the fields that a model type adds."""
    built_in = ModelConfig.model_fields.keys() | ModelSettings.model_fields.keys()
    fields: dict[str, Any] = {
        name: (field.annotation, field) for name, field in config.model_fields.items() if name not in built_in
    }
    return create_model("ExtraFields", __base__=Section, **fields)
