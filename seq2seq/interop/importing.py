"""`s2s import`: convert a pretrained model into one of our model folders."""

import logging
from pathlib import Path

from seq2seq import files
from seq2seq.interop import gpt2, marian
from seq2seq.interop.pretrained import Pretrained
from seq2seq.storage.model_folder import fill_folder

log = logging.getLogger(__name__)


def import_model(name: str, output: Path, target_lang: str | None) -> None:
    """Import the model in the folder `name`, or of that name on the hub. A failure leaves no `output` behind."""
    with files.new_folder(output) as folder:
        source = Pretrained(name)
        kind = source.config.get("model_type")
        if kind not in ("gpt2", "marian"):
            raise source.error(f"its model_type is {kind}, and s2s imports gpt2 and marian")
        if kind == "gpt2" and target_lang:
            raise source.error("it is a language model, so leave --target-lang out")
        loaded = gpt2.convert(source) if kind == "gpt2" else marian.convert(source, target_lang)
        fill_folder(folder, loaded)
    log.info("%s holds: %s", output, loaded.summary())
