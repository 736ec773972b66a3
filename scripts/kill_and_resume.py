"""Kills a training run at random moments, resumes it, and compares its end with that of an unbroken run.

    python scripts/kill_and_resume.py CONFIG --kills 30

The config must end by train.max_steps and checkpoint by steps; its output is ignored. Every other kill waits for a
save to be under way. Exits with 1 unless the weights, the optimizer, the best model and the metrics are identical.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from seq2seq.config.loading import check, read_config
from seq2seq.config.settings import Settings


def start(config: str, run: Path) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "s2s_cli", "train", "--config", config, "--output", str(run)]
    return subprocess.Popen([*command, "--set", "train.log_every=1"], stderr=subprocess.DEVNULL)


def saving(run: Path) -> bool:
    """Tell whether a checkpoint, its state or the best model is half written."""
    patterns = ("checkpoints/.s2s-unfinished-*", "checkpoints/*/.s2s-unfinished-*", "model/.s2s-unfinished-*")
    try:
        return any(any(run.glob(pattern)) for pattern in patterns)
    except FileNotFoundError:  # a folder was renamed as we looked
        return True


def steps_logged(run: Path) -> int:
    path = run / "metrics.jsonl"
    return path.read_bytes().count(b'"train"') if path.exists() else 0


def kill_at(config: str, run: Path, step: int, inside_a_save: bool, chance: random.Random) -> None:
    def wait_for(condition: Callable[[], bool]) -> None:
        while not condition():
            if process.poll() is not None:
                sys.exit(f"The run ended with status {process.returncode} before it was killed. See {run}/train.log.")
            time.sleep(0.0005)

    log = run / "train.log"
    starts = log.read_text("utf-8").count("Training until") if log.exists() else 0
    process = start(config, run)
    if step == 0:
        time.sleep(chance.uniform(0.3, 1.0))  # while it starts, or prepares its data
    else:
        wait_for(lambda: log.exists() and log.read_bytes().count(b"Training until") > starts)
        wait_for(lambda: steps_logged(run) >= step)
        if inside_a_save:
            wait_for(lambda: saving(run))
        else:
            time.sleep(chance.uniform(0, 0.01))
    process.kill()
    process.wait()


def outcome(run: Path, steps: int) -> dict[str, object]:
    names = ["model/model.safetensors", *(f"checkpoints/step-{steps}/{x}.safetensors" for x in ("model", "optimizer"))]
    events = [json.loads(line) | {"seconds": None} for line in (run / "metrics.jsonl").read_text().splitlines()]
    listing = sorted(path.relative_to(run) for path in run.rglob("*") if path.parent.name != "tensorboard")
    return {**{name: (run / name).read_bytes() for name in names}, "metrics.jsonl": events, "the files": listing}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config")
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    train = check(Settings, read_config(options.config)).train
    if not train.max_steps or not isinstance(train.checkpoint_every, int):
        sys.exit("The config needs train.max_steps, and train.checkpoint_every in steps.")

    chance = random.Random(options.seed)
    moments = [0, *sorted(chance.randrange(1, train.max_steps * 2 // 3) for _ in range(options.kills - 1))]
    with tempfile.TemporaryDirectory() as folder:
        unbroken, broken, mid_save = Path(folder, "unbroken"), Path(folder, "broken"), 0
        for number, step in enumerate(moments):
            kill_at(options.config, broken, step, number % 2 == 1, chance)
            mid_save += saving(broken)
        if any(start(options.config, run).wait() for run in (unbroken, broken)):
            sys.exit("A run failed.")
        expected, found = outcome(unbroken, train.max_steps), outcome(broken, train.max_steps)
    if different := [name for name in expected if expected[name] != found[name]]:
        sys.exit(f"After {options.kills} kills these differ from the unbroken run's: {', '.join(different)}")
    print(f"After {options.kills} kills, {mid_save} of them inside a save, the run is identical to an unbroken one.")


if __name__ == "__main__":
    main()
