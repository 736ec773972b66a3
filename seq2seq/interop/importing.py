"""`s2s import`: convert a pretrained model into one of our model folders."""

import logging
from pathlib import Path

from seq2seq import files
from seq2seq.data.tokenizers.t5 import T5Tokenizer
from seq2seq.interop import gpt2, marian, t5
from seq2seq.interop.pretrained import Pretrained
from seq2seq.interop.task_choice import TaskChoice, with_task
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.storage.model_folder import fill_folder

log = logging.getLogger(__name__)

_CONVERTERS = {"t5": t5.convert, "marian": marian.convert, "gpt2": gpt2.convert}


def import_model(name: str, output: Path, task: TaskChoice) -> None:
    """Import the model in the folder `name`, or of that name on the hub. A failure leaves no `output` behind."""
    with files.new_folder(output) as folder:
        source = Pretrained(name)
        if source.config.get("model_type") == "gpt2" and any(task):
            raise source.error("it is a language model, so leave out --source-lang, --target-lang and --prefix")
        loaded = convert(source)
        if source.config["model_type"] == "marian":
            marian.check_target_language(loaded, task.target_lang, name)
        loaded = with_task(loaded, task, name)
        fill_folder(folder, loaded)
    log.info("%s holds: %s", output, loaded.summary())
    if isinstance(tokenizer := loaded.tokenizers.source, T5Tokenizer) and not tokenizer.prefix and task.prefix is None:
        log.warning(
            "Begin each source with its task, as in 'translate English to German: A dog runs.' To spare that, import "
            "again with --source-lang and --target-lang, or with --prefix."
        )


def convert(source: Pretrained) -> LoadedModel:
    """Return the model in our form, in memory."""
    kind = source.config.get("model_type")
    if not isinstance(kind, str) or kind not in _CONVERTERS:
        raise source.error(f"its model_type is {kind}, and s2s imports {', '.join(_CONVERTERS)}")
    return _CONVERTERS[kind](source)
