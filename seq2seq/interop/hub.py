"""Download the files of one model from the Hugging Face hub, or find them in its local cache."""

import time
from pathlib import Path

from seq2seq.errors import InputError, TrainingError, needs_extra


class HubRepository:
    """A file is downloaded when it is first asked for. Without a connection, the model is what the cache holds."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.offline_reason: str | None = None  # set once the hub has turned out to be out of reach
        self.seconds = 0.0  # spent on waiting for it

    def find(self, file: str) -> Path | None:
        """Return the local path of the file, or None if the model lacks it or the hub is out of reach."""
        with needs_extra("hub", f"{self.name} is not a folder, and downloading it"):
            from huggingface_hub import errors, hf_hub_download
        start = time.monotonic()
        try:
            # Each attempt to connect may take half a minute, so none follows one that has failed.
            return Path(hf_hub_download(self.name, file, local_files_only=self.offline_reason is not None))
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.LocalEntryNotFoundError as error:
            self.offline_reason = self.offline_reason or _first_line(error.__cause__ or error)
            return None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            raise InputError(f"{self.name} is neither a folder here, nor a public model on Hugging Face.") from None
        except (OSError, errors.HTTPError) as error:  # type: ignore[attr-defined]
            raise TrainingError(f"{file} of {self.name} cannot be downloaded: {_first_line(error)}") from error
        finally:
            self.seconds += time.monotonic() - start


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
