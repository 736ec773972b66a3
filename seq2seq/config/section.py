"""The base of every group of settings."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A section's validator is built on first use. So a default that is a section needs a `default_factory`."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
