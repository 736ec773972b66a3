"""One line at the end of a run on what would help its model most: more time, more data, or a pretrained start."""

from seq2seq.config.settings import Settings
from seq2seq.config.sizing import CorpusStatistics
from seq2seq.training.progress import Progress

_FEW_PASSES = 10  # over the corpus. Before so many, a longer run has always done better in our measurements.
_LATE = 0.85  # A run whose best weights come after this share of its steps was still gaining.
_FEW_PAIRS = 20_000  # sentence pairs, which are too few to learn a language from


def what_would_help(
    settings: Settings, corpus: CorpusStatistics, progress: Progress, ended_early: bool, accuracy: float | None = None
) -> str:
    """Return the line. `accuracy` is that of a validation set which is large enough to tell, if there is one."""
    if accuracy == 1:
        return "The model gets every validation pair right, so only harder ones can show what it lacks."
    passes = progress.tokens / corpus.epoch_tokens
    was_gaining = not ended_early and (progress.best is None or progress.best.step >= _LATE * progress.step)
    if passes < _FEW_PASSES and was_gaining:
        advice = f"More time would help most: the model has seen its corpus {passes:.1f} times, and was still gaining."
        if settings.model.dropout or settings.train.init_from or progress.stopped_by != "max_time":
            return advice
        return f"{advice} If you resume it for over {_FEW_PASSES} epochs in all, add --set model.dropout=0.1."
    reason = f"it has seen its corpus {passes:.0f} times" if was_gaining else "it had stopped gaining"
    has_few_sentences = corpus.source_tokens and not corpus.word_list and corpus.examples < _FEW_PAIRS
    if has_few_sentences and not settings.train.init_from:
        return (
            f"A pretrained start would help most: the model has few pairs, and {reason}. Name a "
            "model of these or of related languages in train.init_from. If there is none, find more data."
        )
    if was_gaining:
        return f"More data would help the model most, since {reason}. More time may still help a little."
    return f"More data would help the model most, since {reason}."
