"""Putting a trainer together: the data, the final settings, the model, the replicas and the run's files."""

import logging
from contextlib import ExitStack, closing
from dataclasses import replace

from seq2seq import files, machine, tasks
from seq2seq.config import sizing
from seq2seq.config.choices import LIMITS, Choices, Measurements, goes_by_speed
from seq2seq.config.loading import Tree, to_yaml
from seq2seq.config.settings import Settings, TokenizerSettings
from seq2seq.data.prepared import TokenizerOrigin, read_manifest
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.evaluation.metrics import MIN_TELLING_BLEU
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.tasks.base import Evaluator, TrainingData
from seq2seq.training import parent, starting
from seq2seq.training.checkpoints import Checkpoint, Checkpoints, DamagedCheckpointError
from seq2seq.training.clock import Clock
from seq2seq.training.display import Display
from seq2seq.training.distributed import launchers
from seq2seq.training.distributed.device_context import DeviceContext
from seq2seq.training.distributed.rank_zero import RankZero
from seq2seq.training.distributed.replica import ReplicaSpec
from seq2seq.training.limits import Limits
from seq2seq.training.metrics import Metrics
from seq2seq.training.plan import Plan
from seq2seq.training.progress import Progress
from seq2seq.training.recipe import Recipe
from seq2seq.training.record import Record
from seq2seq.training.run_folder import RunFolder
from seq2seq.training.speed import measure_speed
from seq2seq.training.trainer import Trainer
from seq2seq.training.validation import Validator

log = logging.getLogger(__name__)

# These come with an imported model, and config.yaml gives the nearest of our own types for each.
_IMPORTED_TOKENIZERS = {"huggingface": "bpe", "marian": "unigram", "t5": "unigram"}


def assemble(
    plan: Plan,
    folder: RunFolder,
    checkpoints: Checkpoints,
    saved: Checkpoint | None,
    rank_zero: RankZero,
    clock: Clock,
    stack: ExitStack,
) -> Trainer:
    """Return the trainer of a new run, or of one that resumes from `saved`. What has to be closed is left on `stack`.

    Raises DamagedCheckpointError if `saved` does not fit the data.
    """
    context = rank_zero.find_context(plan.choices.settings)

    # The data and the model. A new run's settings become final here, once its corpus is known.
    manifest = read_manifest(folder.data)
    if plan.resumed:
        choices, loaded = plan.choices, plan.resumed
        data = _prepare(plan, folder, TokenizerOrigin(loaded.tokenizers, target_langs=(*loaded.text.target_langs,)))
    else:
        if plan.parent:
            plan = replace(plan, parent=parent.for_corpus(plan.parent, plan.choices.settings, plan.corpora))
        data = _prepare(plan, folder, _tokenizer_origin(plan, context))
        choices, loaded = _start(plan, data, context)
    settings = choices.settings

    # The replicas, and where they are in the data.
    replica = rank_zero.build(ReplicaSpec(settings, loaded, data.evaluator_factory(folder.samples)))
    sampler = data.sampler(settings, replica.train_state.loaded)
    progress = Progress()
    if saved:
        progress = saved.state.progress
        _fit_position(progress, sampler.epoch_size, data_was_remade=manifest != read_manifest(folder.data))
        saved.restore(replica, sampler.carried)
        progress.stopped_by = None

    # What the run writes down.
    metric = _metric_in_force(settings, replica.evaluator)
    settled = {"data.tokenizer": _tokenizer_in_force(settings, data.tokenizers), "train.metric": metric}
    recipe = Recipe.of(choices, plan.corpora, settled)
    metrics = Metrics(folder.metrics, folder.tensorboard, progress.metrics_bytes, progress.step)
    stack.enter_context(closing(metrics))
    files.write_bytes(folder.config, to_yaml(recipe.in_force()).encode())
    record = Record(folder.path, plan, loaded, context, progress.step)
    log.info("Model: %s", loaded.summary())
    if frozen := replica.train_state.frozen_summary():
        log.info("%s", frozen)
    _log_recipe(settings)
    keeps_latest = _keeps_latest(choices, replica.evaluator)
    if keeps_latest:
        ranking = "The held-out pairs are too few to rank checkpoints, so the run keeps its last weights"
    else:
        ranking = f"The best model goes by {metric}"
        if metric == "bleu":
            ranking += f", or by chrF while BLEU is below {MIN_TELLING_BLEU:g}"
    log.info("What you did not set was chosen, and is in config.yaml. %s.", ranking)
    _log_limits(choices, recipe, context)
    launchers.advise(context)

    return Trainer(
        settings=settings,
        recipe=recipe,
        progress=progress,
        replica=replica,
        sampler=sampler,
        limits=Limits(
            settings.train, progress, sampler.epoch_size, replica.evaluator.tokens, replica.evaluator.tunes_search
        ),
        validator=Validator(replica, data, metric, folder.model, keeps_latest),
        checkpoints=checkpoints,
        metrics=metrics,
        display=stack.enter_context(closing(Display(progress))),
        record=record,
        saved=saved,
        folder=folder,
        clock=clock,
        earlier_seconds=progress.seconds - (min(plan.parent.download_seconds, clock.seconds()) if plan.parent else 0),
        corpus=data.statistics,
        logs_smoothed_loss=tasks.for_settings(settings).logs_smoothed_loss,
    )


def _prepare(plan: Plan, folder: RunFolder, origin: TokenizerOrigin) -> TrainingData:
    settings = plan.choices.settings
    threads = settings.threads or machine.usable_cores()
    return tasks.for_settings(settings).prepare(settings, plan.corpora, folder.data, origin, threads)


def _tokenizer_origin(plan: Plan, context: DeviceContext) -> TokenizerOrigin:
    """Say where a new run's tokenizers come from: its parent, its settings, or a choice for the corpus and the time."""
    train = plan.choices.settings.train
    if plan.parent:
        if "data.tokenizer" in plan.choices.given:
            log.info("data.tokenizer is not used: fine-tuning keeps the tokenizer of train.init_from.")
        loaded = plan.parent.loaded
        return TokenizerOrigin(loaded.tokenizers, train.extend_vocabulary, None, (*loaded.text.target_langs,))
    if plan.choices.names_tokenizer:
        return TokenizerOrigin()
    # The measured speed has no say, so that runs of one command have the same tokenizer and can form an ensemble.
    return TokenizerOrigin(operations=sizing.nominal_operations(train, context.power))


def _start(plan: Plan, data: TrainingData, context: DeviceContext) -> tuple[Choices, LoadedModel]:
    """Return a new run's final settings, and the model that it starts from."""
    vectors = starting.read_word_vectors(plan.choices.settings.model.vectors, data.tokenizers)
    max_time = plan.choices.settings.train.max_time
    measured = Measurements(
        corpus=data.statistics,
        threads=context.power,
        bfloat16_is_faster=context.kernels.bfloat16_is_faster(),
        speed=measure_speed(context, max_time) if max_time and goes_by_speed(plan.choices) else None,
        vector_dims={side: found.rows.shape[1] for side, found in vectors.items()},
    )
    choices = plan.final_choices(measured)
    if sizing.is_large_parent(choices.settings, data.statistics) and (key := sizing.against_low_rank(choices.given)):
        log.info("Whole weights are trained, since %s is set. For quicker low-rank updates, set train.lora_rank.", key)
    if plan.parent:
        return choices, starting.model_from_parent(plan.parent.loaded, data, choices.settings.seed)
    return choices, starting.new_model(choices.settings, data, vectors)


def _fit_position(progress: Progress, epoch_size: int, data_was_remade: bool) -> None:
    """Begin the next epoch if the saved position is past the end of data that a newer reader has made smaller."""
    if progress.position < epoch_size:
        return
    if not data_was_remade:
        raise DamagedCheckpointError(f"{files.CHECKPOINT_STATE}: progress.position is past the end of the data")
    log.warning("The token ids were made again, and now hold fewer pairs. So the next epoch begins.")
    progress.epoch, progress.position = progress.epoch + 1, 0


def _tokenizer_in_force(settings: Settings, tokenizers: Tokenizers) -> Tree:
    """Return a value of data.tokenizer that would make these tokenizers again."""
    asked = TokenizerSettings() if settings.train.init_from else settings.data.tokenizer
    by_side: Tree = {}
    for side, tokenizer in tokenizers.sides().items():
        for_side = getattr(asked, side, None) or asked
        by_side[side] = {
            "type": _IMPORTED_TOKENIZERS.get(tokenizer.type, tokenizer.type),
            "vocab_size": for_side.vocab_size or tokenizer.size,
            "path": for_side.path,
        }
    return TokenizerSettings(**by_side.get("joint", by_side)).model_dump(mode="json")


def _metric_in_force(settings: Settings, evaluator: Evaluator) -> str:
    """Choose the validation metric. BLEU is replaced by chrF when the targets are too short for it."""
    if not evaluator.tokens:
        why = "data.valid is none" if settings.data.valid == [] else "The corpus is too small to hold a part out"
        log.info("%s, so the best model and patience follow the training loss.", why)
        return "loss"
    if settings.train.metric == "bleu" and not evaluator.suits_bleu():
        log.info("Most targets are under four words, too short for BLEU, so the best model and patience follow chrF.")
        return "chrf"
    return settings.train.metric


def _keeps_latest(choices: Choices, evaluator: Evaluator) -> bool:
    """Tell whether the held-out slice is too small to rank checkpoints, while the schedule makes the last one best."""
    settings, train = choices.settings, choices.settings.train
    is_small = settings.data.valid is None and evaluator.tokens and not evaluator.ranks_checkpoints
    return bool(is_small) and train.decays_to_zero and not (train.init_from or train.patience)


def _log_recipe(settings: Settings) -> None:
    train = settings.train
    batch = f"{train.batch_tokens} tokens" if train.batch_tokens else f"{train.batch_sentences} sentences"
    parts = [
        f"{train.optimizer} at {train.learning_rate:g}, {train.warmup_steps} steps of warm-up, then {train.schedule}",
        f"batches of {batch}",
        f"dropout {settings.model.dropout:g}",
    ]
    if train.embedding_decay is not None and not train.lora_rank:
        parts.append(f"embedding decay {train.embedding_decay:g}")
    if train.lora_rank:
        parts.append(f"LoRA of rank {train.lora_rank}")
    if train.r_drop:
        parts.append(f"R-Drop {train.r_drop:g}")
    if train.sampled_softmax:
        parts.append("sampled softmax")
    if train.lexical_start and not train.init_from:
        parts.append("embeddings that start from likely translations")
    if train.average_steps:
        parts.append(f"weights averaged over {train.average_steps} steps")
    if train.precision != "float32":
        parts.append(f"{train.precision} products, where the processor has them")
    log.info("Recipe: %s.", "; ".join(parts))


def _log_limits(choices: Choices, recipe: Recipe, context: DeviceContext) -> None:
    limits = " or ".join(
        f"{key.removeprefix('train.')} {recipe.settings[key]}" for key in LIMITS if recipe.settings[key]
    )
    if not any(key in choices.given for key in LIMITS):
        limits += " (no limit was given; --time sets one)"
    threads = f"{context.threads} over {context.group.size} replicas" if context.group.size > 1 else context.threads
    speed = (
        f" Speed: {choices.settings.train.speed:g} billion operations a second." if choices.settings.train.speed else ""
    )
    log.info("Training until %s. Threads: %s. Kernels: %s.%s", limits, threads, context.description, speed)
