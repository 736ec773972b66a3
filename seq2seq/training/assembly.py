"""Putting a trainer together: the data, the model, the optimizer and the validation set, new or from a checkpoint."""

import logging
from contextlib import ExitStack, closing

from seq2seq import files, machine
from seq2seq.config import sizing
from seq2seq.config.choices import LIMITS
from seq2seq.config.loading import Tree, to_yaml
from seq2seq.config.settings import TokenizerSettings
from seq2seq.data.prepared import read_manifest
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.storage.model_folder import read_model
from seq2seq.tasks.base import Evaluator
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
from seq2seq.training.record import Record
from seq2seq.training.run_folder import RunFolder
from seq2seq.training.starting import initial_model
from seq2seq.training.tasks import LanguageTask, TranslationTask
from seq2seq.training.trainer import Trainer
from seq2seq.training.validation import Validator

log = logging.getLogger(__name__)


def assemble(
    plan: Plan,
    folder: RunFolder,
    checkpoints: Checkpoints,
    saved: Checkpoint | None,
    rank_zero: RankZero,
    clock: Clock,
    stack: ExitStack,
) -> Trainer:
    """What has to be closed afterwards is left on `stack`. Raises DamagedCheckpointError if `saved` does not fit."""
    settings = plan.settings
    context = rank_zero.find_context(settings)
    earlier = read_model(saved.path) if saved else None
    manifest = read_manifest(folder.data)
    kind = LanguageTask if settings.task == "lm" else TranslationTask
    task = kind(
        plan,
        folder,
        plan.tokenizer_origin(earlier.tokenizers if earlier else None, context.power),
        settings.threads or machine.usable_cores(),
    )
    if not saved:
        plan.choose(sizing.fit(settings, plan.given, task.workload, context.power))
        # Neither a run against the clock nor one on a GPU can be repeated exactly anyway.
        if (settings.train.max_time or settings.device != "cpu") and context.kernels.bfloat16_is_faster():
            plan.choose({"train.precision": "bfloat16"})
    loaded = earlier or initial_model(plan, task)
    plan.settle("data.tokenizer", _tokenizer_in_force(plan, task.tokenizers))
    settings = plan.settings

    replica = rank_zero.build(ReplicaSpec(settings, loaded, task.evaluator()))
    order = task.order(settings, replica.train_state.loaded)
    if saved:
        if saved.state.progress.position >= order.epoch_size:
            if manifest == read_manifest(folder.data):
                raise DamagedCheckpointError(f"{files.CHECKPOINT_STATE}: progress.position is past the end of the data")
            log.warning("The token ids were made again, and now hold fewer pairs. So the next epoch begins.")
            saved.state.progress.epoch, saved.state.progress.position = saved.state.progress.epoch + 1, 0
        saved.restore(replica, order.carried)
    progress = saved.state.progress if saved else Progress()
    progress.stopped_by = None
    validator = Validator(replica, _metric(plan, replica.evaluator), folder.model)
    limits = Limits(settings.train, progress, order.epoch_size, validator.tokens)
    metrics = Metrics(folder.metrics, folder.tensorboard, progress.metrics_bytes, progress.step)
    stack.enter_context(closing(metrics))

    files.write_bytes(folder.config, to_yaml(plan.in_force()).encode())
    _introduce(plan, loaded, context)
    display = stack.enter_context(closing(Display(progress)))
    return Trainer(
        settings=settings,
        recipe=plan.recipe(),
        progress=progress,
        replica=replica,
        order=order,
        limits=limits,
        validator=validator,
        checkpoints=checkpoints,
        metrics=metrics,
        display=display,
        record=Record(folder.record, plan, context, progress.step),
        saved=saved,
        folder=folder,
        clock=clock,
        earlier_seconds=progress.seconds,
    )


def _tokenizer_in_force(plan: Plan, tokenizers: Tokenizers) -> Tree:
    asked, sides = plan.settings.data.tokenizer, tokenizers.sides()
    if plan.settings.train.init_from:
        if plan.parent and "data.tokenizer" in plan.given:
            log.info("data.tokenizer is not used: fine-tuning keeps the tokenizer of train.init_from.")
        asked = TokenizerSettings()
    described: Tree = {}
    for side, tokenizer in sides.items():
        own = getattr(asked, side, None) or asked
        kind = {"huggingface": "bpe", "marian": "unigram"}.get(tokenizer.type, tokenizer.type)
        described[side] = {"type": kind, "vocab_size": own.vocab_size or tokenizer.size, "path": own.path}
    return TokenizerSettings(**described.get("joint", described)).model_dump(mode="json")


def _metric(plan: Plan, evaluator: Evaluator) -> str:
    """The one asked for, unless it cannot tell these models apart."""
    metric = plan.settings.train.metric
    if not evaluator.tokens:
        why = "data.valid is none" if plan.settings.data.valid == [] else "The corpus is too small to hold a part out"
        log.info("%s, so the best model and patience follow the training loss.", why)
        metric = "loss"
    elif metric == "bleu" and not evaluator.suits_bleu():
        log.info("Most targets are under four words, too short for BLEU, so the best model and patience follow chrF.")
        metric = "chrf"
    plan.settle("train.metric", metric)
    return metric


def _introduce(plan: Plan, loaded: LoadedModel, context: DeviceContext) -> None:
    train, flat = plan.settings.train, plan.recipe().settings
    log.info("Model: %s", loaded.summary())
    batch = f"{train.batch_tokens} tokens" if train.batch_tokens else f"{train.batch_sentences} sentences"
    recipe = [
        f"{train.optimizer} at {train.learning_rate:g}, {train.warmup_steps} steps of warm-up, then {train.schedule}",
        f"batches of {batch}",
        f"dropout {plan.settings.model.dropout:g}",
        train.r_drop and f"R-Drop {train.r_drop:g}",
        train.average_steps and f"weights averaged over {train.average_steps} steps",
        train.precision != "float32" and f"{train.precision} products, where the processor has them",
    ]
    log.info("Recipe: %s.", "; ".join(str(part) for part in recipe if part))
    limits = " or ".join(f"{key.removeprefix('train.')} {flat[key]}" for key in LIMITS if flat[key])
    unasked = "" if any(key in plan.given for key in LIMITS) else " (no limit was given; --time sets one)"
    log.info(
        "What you did not set was chosen, and is in config.yaml. The best model goes by %s.",
        plan.in_force().train.metric,
    )
    group = f" over {context.group.size} replicas" if context.group.size > 1 else ""
    log.info(
        "Training until %s%s. Threads: %d%s. Kernels: %s.",
        limits,
        unasked,
        context.threads,
        group,
        context.describe(plan.settings.device),
    )
    launchers.advise(context.group, plan.settings.device)
