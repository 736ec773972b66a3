"""Putting a trainer together: the data, the model, the optimizer and the validation set, new or from a checkpoint."""

import logging
from contextlib import ExitStack, closing

import numpy as np

from seq2seq import files, kernels, machine, optim
from seq2seq.config.architecture import Architecture
from seq2seq.config.choices import LIMITS, SHAPE, warmup_steps
from seq2seq.config.loading import Tree, to_yaml
from seq2seq.config.settings import Settings, TokenizerSettings
from seq2seq.data.order import Order
from seq2seq.data.prepare import Prepared
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.inference.evaluation import TestSet, read_test_pairs
from seq2seq.inference.folder import Bundle, TextProfile, read_model
from seq2seq.inference.translator import SPARE_TOKENS
from seq2seq.models.encoder_decoder import EncoderDecoder
from seq2seq.optim.optimizers import Optimizer
from seq2seq.optim.sharded import ShardedUpdate
from seq2seq.training.checkpoints import Checkpoint, Checkpoints
from seq2seq.training.display import Display
from seq2seq.training.limits import Limits
from seq2seq.training.metrics import Metrics
from seq2seq.training.plan import Plan
from seq2seq.training.progress import Progress
from seq2seq.training.run_folder import RunFolder
from seq2seq.training.splitting import Splitter
from seq2seq.training.trainer import Trainer
from seq2seq.training.validation import Validator

log = logging.getLogger(__name__)


def assemble(
    plan: Plan, folder: RunFolder, checkpoints: Checkpoints, saved: Checkpoint | None, started: float, stack: ExitStack
) -> Trainer:
    """What has to be closed afterwards is left on `stack`."""
    settings = plan.settings
    workers = kernels.Workers(settings.threads or machine.usable_cores())
    workers.warm_up()
    earlier = read_model(saved.path) if saved else plan.parent
    valid_pairs = read_test_pairs(plan.valid_corpora, settings.data.lowercase) if plan.valid_corpora else None
    data = plan.preparation().open(folder.data, earlier.tokenizers if earlier else None, workers.count)
    bundle = earlier if earlier and saved else _starting_bundle(plan, data)
    plan.settle("data.tokenizer", _tokenizer_in_force(plan, data.tokenizers))

    if settings.data.valid is None and data.held_out:
        valid_pairs = [source for source, _ in data.held_out], [target for _, target in data.held_out]
        log.info("Validating on %d pairs that are held out of training, in %s.", len(data.held_out), folder.data)
    test_set = TestSet(bundle, valid_pairs[0], [valid_pairs[1]]) if valid_pairs else None
    if test_set and (long := sum(length > settings.data.max_length for length in test_set.longer_sides)):
        log.warning("%d validation pairs have a side longer than data.max_length. They are kept.", long)
    metric = _metric(plan, test_set)

    if not saved:
        sizes = len(data.store), data.store.target.tokens, bundle.parameter_count()
        plan.choose("train.warmup_steps", warmup_steps(settings.train, *sizes))
    settings = plan.settings

    optimizer = _optimizer(settings, bundle)
    if saved:
        saved.restore(bundle, optimizer)
    progress = saved.state.progress if saved else Progress()
    progress.stopped_by = None
    order = Order(
        data.store, [corpus.weight for corpus in settings.data.train], settings.seed, settings.data.shuffle_block
    )
    update = ShardedUpdate(optimizer, workers)
    validator = Validator(bundle, test_set, metric, workers, folder.model)
    limits = Limits(settings.train, progress, order.epoch_size, validator.tokens)
    metrics = Metrics(folder.metrics, folder.tensorboard, progress.metrics_bytes, progress.step)
    stack.enter_context(closing(metrics))
    splitter = Splitter(bundle.network, update, workers.count, settings.train.memory_limit)  # last: it weighs the rest

    files.write_bytes(folder.config, to_yaml(plan.in_force()).encode())
    _introduce(plan, bundle, data, workers)
    display = stack.enter_context(closing(Display(progress)))
    return Trainer(
        settings=settings,
        recipe=plan.recipe(),
        progress=progress,
        bundle=bundle,
        order=order,
        update=update,
        splitter=splitter,
        limits=limits,
        validator=validator,
        checkpoints=checkpoints,
        metrics=metrics,
        display=display,
        saved=saved,
        origin=started - progress.seconds,
    )


def _starting_bundle(plan: Plan, data: Prepared) -> Bundle:
    settings, parent = plan.settings, plan.parent
    store, tokenizers = data.store, data.tokenizers
    sample = np.arange(0, len(store), len(store) // 100_000 + 1)
    sources, targets = store.source.lengths(sample) - 1, store.target.lengths(sample) - 1
    # Nearly every training target is within this ratio of its source. The rest are taken for noise.
    ratio = float(np.quantile((targets - SPARE_TOKENS / 2) / np.maximum(sources, 1), 0.999, method="higher"))
    text = TextProfile(
        lowercase=settings.data.lowercase,
        source_lang=plan.reading.source_lang,
        target_lang=plan.reading.target_lang,
        longest_source=max(int(sources.max()), parent.text.longest_source if parent else 1),
        length_ratio=min(10_000, max(round(ratio, 2), parent.text.length_ratio if parent else 2.0)),
    )
    if parent:
        return Bundle(parent.network, tokenizers, text)
    architecture = Architecture(
        **{name: getattr(settings.model, name) for name in SHAPE},
        vocab_size=tokenizers.target.size,
        source_vocab_size=None if tokenizers.source is tokenizers.target else tokenizers.source.size,
        start_token=tokenizers.target.start,
    )
    network = EncoderDecoder(architecture)
    network.initialize(settings.seed)
    return Bundle(network, tokenizers, text)


def _tokenizer_in_force(plan: Plan, tokenizers: Tokenizers) -> Tree:
    asked, sides = plan.settings.data.tokenizer, tokenizers.sides()
    if plan.settings.train.init_from:
        if plan.parent and "data.tokenizer" in plan.given:
            log.info("data.tokenizer is not used: fine-tuning keeps the tokenizer of train.init_from.")
        asked = TokenizerSettings()
    described: Tree = {}
    for side, tokenizer in sides.items():
        own = getattr(asked, side, None) or asked
        described[side] = {"type": tokenizer.type, "vocab_size": own.vocab_size or tokenizer.size, "path": own.path}
    return TokenizerSettings(**described.get("joint", described)).model_dump(mode="json")


def _metric(plan: Plan, test_set: TestSet | None) -> str:
    """The one asked for, unless it cannot tell these models apart."""
    metric = plan.settings.train.metric
    if test_set is None:
        why = "data.valid is none" if plan.settings.data.valid == [] else "The corpus is too small to hold pairs out"
        log.info("%s, so the best model and patience follow the training loss.", why)
        metric = "loss"
    elif metric == "bleu" and not test_set.suits_bleu():
        log.info("Most targets are under four words, too short for BLEU, so the best model and patience follow chrF.")
        metric = "chrf"
    plan.settle("train.metric", metric)
    return metric


def _optimizer(settings: Settings, bundle: Bundle) -> Optimizer:
    train, parameters = settings.train, bundle.network.parameters().values()
    decay, norm, value = train.weight_decay, train.clip_norm, train.clip_value
    if train.optimizer == "sgd":
        return optim.SGD(parameters, train.learning_rate, weight_decay=decay, clip_norm=norm, clip_value=value)
    return optim.Adam(parameters, betas=train.betas, weight_decay=decay, clip_norm=norm, clip_value=value)


def _introduce(plan: Plan, bundle: Bundle, data: Prepared, workers: kernels.Workers) -> None:
    train, flat = plan.settings.train, plan.recipe().settings
    log.info("Data: %s pairs, %s target tokens.", f"{len(data.store):,}", f"{data.store.target.tokens:,}")
    log.info("Model: %s", bundle.summary())
    batch = f"{train.batch_tokens} tokens" if train.batch_tokens else f"{train.batch_sentences} sentences"
    log.info(
        "Recipe: %s at %g, %d steps of warm-up, then %s; batches of %s; dropout %g.",
        *(train.optimizer, train.learning_rate, train.warmup_steps, train.schedule, batch, plan.settings.model.dropout),
    )
    limits = " or ".join(f"{key.removeprefix('train.')} {flat[key]}" for key in LIMITS if flat[key])
    unasked = "" if any(key in plan.given for key in LIMITS) else " (no limit was given; --time sets one)"
    log.info("Training until %s%s. Threads: %d. Kernels: %s.", limits, unasked, workers.count, kernels.active().name)
