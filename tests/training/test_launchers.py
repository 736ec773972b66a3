"""Launchers that the tests cannot run, by the variables that they set and the cores that they bind."""

import os
import subprocess
import sys

import pytest

from helpers import checkpoint_steps, config_file, linux_only, s2s, toy_config
from seq2seq import machine

pytestmark = linux_only
SRUN = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "8"}
PMI = {"PMI_RANK": "0", "PMI_SIZE": "8"}


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Run `s2s train` with these variables and without mpi4py, and return its log."""

    def train(variables, status=0):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setitem(sys.modules, "mpi4py", None)
        config = toy_config(tmp_path, threads=None, train__max_steps=1)
        return s2s("train", "--config", config_file(config), status=status).stderr

    return train


@pytest.fixture
def slurm_shell():
    """The variables inside `srun -n 8 --pty bash`, whose first task is a process with a terminal."""
    primary, secondary = os.openpty()
    code = f"import os; os.login_tty(os.open({os.ttyname(secondary)!r}, os.O_RDWR)); print(flush=True); input()"
    task = subprocess.Popen([sys.executable, "-c", code])
    os.read(primary, 1)
    yield SRUN | {"SLURM_PTY_PORT": "40405", "SLURM_TASK_PID": str(task.pid)}
    task.kill()
    task.wait()
    os.close(primary)
    os.close(secondary)


@pytest.mark.parametrize("inherited", [{}, PMI])
def test_a_command_in_sruns_shell_trains_alone(tmp_path, train, slurm_shell, inherited):
    assert "one process trains alone" in train(slurm_shell | inherited)
    assert checkpoint_steps(tmp_path / "run") == [1]


@pytest.mark.parametrize(
    "launcher",
    [
        {"SLURM_TASK_PID": str(os.getpid())},
        {"PMI_RANK": "0", "PMI_SIZE": "8", "MPI_LOCALRANKID": "0"},
        {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "8"},
    ],
    ids=["srun", "MPICH", "Open MPI"],
)
def test_a_launcher_inside_sruns_shell_still_starts_ranks(train, slurm_shell, launcher):
    assert "Training on 8 ranks" in train(slurm_shell | launcher, status=2)


def test_a_script_that_srun_starts_from_its_shell_is_a_rank(train, slurm_shell):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as script:
        assert "Training on 8 ranks" in train(slurm_shell | {"SLURM_TASK_PID": str(script.pid)}, status=2)


def test_the_refusal_names_a_way_to_train_alone(tmp_path, train):
    assert "S2S_NO_MPI=1" in train(SRUN, status=2)
    train(SRUN | PMI | {"S2S_NO_MPI": "1"})
    assert checkpoint_steps(tmp_path / "run") == [1]


@pytest.fixture
def _bound_to_one_core():
    cores = os.sched_getaffinity(0)
    if machine.usable_cores() < 2:
        pytest.skip("needs two cores")
    os.sched_setaffinity(0, {min(cores)})
    yield
    assert os.sched_getaffinity(0) == {min(cores)}
    os.sched_setaffinity(0, cores)


@pytest.mark.usefixtures("_bound_to_one_core")
@pytest.mark.parametrize(
    ("variables", "remedy"),
    [
        ({"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "1"}, "--bind-to none"),
        ({"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1", "SLURM_CPUS_PER_TASK": "2"}, "--cpus-per-task=2"),
    ],
)
def test_a_rank_that_is_bound_to_one_core_is_warned(train, variables, remedy):
    (warning,) = (line for line in train(variables).splitlines() if line.startswith("Warning"))
    assert remedy in warning


def test_an_unbound_rank_of_open_mpi_is_only_told_how_to_stop(train):
    if len(os.sched_getaffinity(0)) < os.cpu_count():
        pytest.skip("needs all of the machine's cores")
    log = train({"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "1"})
    assert "SIGUSR1" in log
    assert "Warning" not in log
