"""Several ranks, started by a real mpiexec."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import seq2seq
from helpers import COMMAND, changed, checkpoint_steps, config_file, events, linux_only, needs, s2s, toy_config

pytestmark = linux_only
MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def config(tmp_path):
    needs("mpi4py")
    settings = {
        "train__max_steps": 50,
        "train__checkpoint_every": 10,
        "train__schedule": "constant",
        "train__learning_rate": 0.003,
    }
    return toy_config(tmp_path, model__dropout=0.2, **settings)


def launch(ranks, config, program=COMMAND):
    path = config_file(changed(config, threads=None))
    command = [MPIEXEC, "-n", str(ranks), *program, "train", "--config", path]
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(process):
    try:
        return process.communicate(timeout=120)[0], process.returncode
    finally:
        process.kill()


def losses(config):
    return [event["loss"] for event in (*events(config["output"], "train"), events(config["output"], "valid")[-1])]


def alone(config):
    """The losses of one process."""
    seq2seq.train(config := changed(config, output=config["output"] + "-alone"))
    return pytest.approx(losses(config), rel=1e-3)


def ranks_once_under_way(process, config):
    while not checkpoint_steps(config["output"]):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)
    found = {child.environ().get("PMI_RANK"): child for child in psutil.Process(process.pid).children(recursive=True)}
    return [found["0"], found["1"]]


def patched(code):
    """The command, with this code run first in rank 1."""
    return [
        sys.executable,
        "-c",
        f"import os\nif os.environ['PMI_RANK'] == '1': exec({code!r})\nimport s2s_cli.__main__",
    ]


@pytest.mark.parametrize(("ranks", "steps"), [(2, 50), (4, 10)])
def test_ranks_train_as_threads_do(config, ranks, steps):
    config = changed(config, train__max_steps=steps)
    log, status = finish(launch(ranks, config))
    assert status == 0, log
    assert log.count("Finished") == 1
    assert losses(config) == alone(config)
    (start,) = json.loads(Path(config["output"], "run.json").read_text())["starts"]
    assert (start["replicas"], start["threads"]) == (ranks, ranks * max(1, seq2seq.machine.usable_cores() // ranks))


def test_a_recurrent_language_models_state_crosses_ranks(config):
    config = changed(
        config, task="lm", data__tokenizer="char", model__decoder="lstm", model__context=16, train__max_steps=5
    )
    assert finish(launch(2, config))[1] == 0
    assert losses(config) == alone(config)


@pytest.mark.parametrize(("rank", "kind", "again"), [(1, signal.SIGKILL, 3), (1, signal.SIGTERM, 1)])
def test_a_lost_rank_ends_the_job_and_another_count_resumes_it(config, rank, kind, again):
    process = launch(2, changed(config, train__max_steps=10**6))
    ranks_once_under_way(process, config)[rank].send_signal(kind)
    log, status = finish(process)
    assert status != 0
    assert ("and saved" in log) == (kind == signal.SIGTERM)
    config = changed(config, train__max_steps=checkpoint_steps(config["output"])[-1] + 5)
    log, status = finish(launch(again, config))
    assert status == 0, log
    assert "Resuming" in log
    assert losses(config) == alone(config)


def test_sigusr1_to_all_ranks_saves_and_stops(config):
    """That is how Open MPI's mpiexec passes the signal on."""
    process = launch(2, changed(config, train__max_steps=10**6))
    for rank in ranks_once_under_way(process, config):
        rank.send_signal(signal.SIGUSR1)
    log, status = finish(process)
    assert f"Stopped at step {checkpoint_steps(config['output'])[-1]}, and saved" in log
    assert status == 128 + signal.SIGUSR1


def test_one_ranks_split_and_bad_batch_are_everyones(config):
    code = """
from seq2seq.nn.network import Network
loss = Network.loss
def troubled(network, batch, regularization):
    if len(batch.target.ids) > 100:
        raise MemoryError
    return loss(network, batch, regularization) * (float("nan") if regularization.seed.endswith("/4") else 1)
Network.loss = troubled
from seq2seq.training import micro_batching
micro_batching.can_record_gradient = lambda *arguments: False
"""
    config = changed(config, train__max_steps=6)
    log, status = finish(launch(2, config, program=patched(code)))
    assert status == 0, log
    assert [event["step"] for event in events(config["output"], "skip")] == [4]
    assert {event["factor"] for event in events(config["output"], "split")} == {2}
    # Rank 1 has translated a part of the validation set, so its weights are still those that rank 0 saved.
    scores = s2s("valid", "--model", config["output"], "--data", config["data"]["valid"], "--beam=1", "--json").stdout
    assert json.loads(scores)["loss"] == pytest.approx(events(config["output"], "valid")[-1]["loss"], rel=1e-5)


def test_errors_end_all_ranks(config):
    log, status = finish(launch(2, changed(config, data__train="missing.tsv")))
    assert (status, log.count("missing.tsv does not exist")) == (2, 1)
    log, status = finish(launch(2, config, program=patched("import sys; sys.argv[-1] = 'absent.yaml'")))
    assert (status, log.count("absent.yaml")) == (2, 1)
    log, status = finish(launch(2, config, program=patched("import seq2seq.nn.network as n; n.Network.loss = None")))
    assert status != 0
    assert "TypeError" in log


def test_in_python_every_rank_gets_the_error_and_can_train_again(config):
    code = f"""
import seq2seq
try:
    seq2seq.train({changed(config, data__train="missing.tsv")!r})
except seq2seq.InputError:
    print(end="%d taken" % seq2seq.train({changed(config, train__max_steps=2, threads=1)!r}).steps)
"""
    log, status = finish(launch(2, config, program=[sys.executable, "-c", code]))
    assert (status, log.count("2 taken")) == (0, 2), log


@pytest.mark.parametrize("variable", ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_a_launcher_without_mpi4py_is_refused(tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert '".[mpi]"' in s2s("train", "--config", config_file(toy_config(tmp_path)), status=2).stderr
    assert not (tmp_path / "run").exists()


@pytest.fixture
def two_hosts(tmp_path):
    """Network namespaces with names of their own, joined by a virtual cable. Gives mpiexec's options for them."""
    names = [f"s2s-{os.getpid()}-{number}" for number in (1, 2)]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode:
        pytest.skip("needs iproute2, and the right to make network namespaces")
    try:
        steps = [f"netns add {names[1]}", f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}"]
        for number, name in enumerate(names, 1):
            steps += [
                f"-n {name} {step}"
                for step in (f"addr add 10.99.0.{number}/24 dev wire", "link set wire up", "link set lo up")
            ]
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)
        time.sleep(1.5)  # Linux takes up to a second to mark a new link as running, and MPI passes over one that is not
        shell = tmp_path / "rsh"
        enter = f'ip netns exec s2s-{os.getpid()}-${{host##*.}} unshare --uts sh -c "hostname $host; exec $*"'
        shell.write_text(f"#!/bin/sh\nhost=$1; shift\nexec {enter}\n")
        shell.chmod(0o755)
        yield (
            names,
            ["-launcher", "rsh", "-launcher-exec", str(shell), "-iface", "wire", "-hosts", "10.99.0.1,10.99.0.2"],
        )
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)


def test_one_run_crosses_two_hosts(config, two_hosts):
    (first, second), options = two_hosts
    config = changed(config, train__max_steps=10)
    command = [
        "ip",
        "netns",
        "exec",
        first,
        MPIEXEC,
        *options,
        "-n",
        "2",
        *COMMAND,
        "train",
        "--config",
        config_file(changed(config, threads=1)),
    ]
    network = os.environ | {"FI_PROVIDER": "tcp", "UCX_TLS": "tcp"}
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, env=network, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stderr
    assert losses(config) == alone(config)
    link = json.loads(
        subprocess.run(["ip", "-n", second, "-j", "-s", "link", "show", "wire"], capture_output=True, check=True).stdout
    )
    weights = Path(config["output"], "model/model.safetensors").stat().st_size
    assert link[0]["stats64"]["tx"]["bytes"] > 10 * 0.9 * weights
