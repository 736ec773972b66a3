"""What the log says about the launcher that started this process, where it has defaults that do not suit training."""

import logging
import os

from seq2seq import machine
from seq2seq.training.distributed.process_group import ProcessGroup

log = logging.getLogger(__name__)


def advise(group: ProcessGroup, device: str) -> None:
    if "OMPI_COMM_WORLD_SIZE" in os.environ:
        log.info(
            "To save and stop, send SIGUSR1 to mpiexec. After SIGTERM or Ctrl-C, Open MPI does not wait for a save."
        )
        if device == "cpu":
            _check_open_mpi_binding(group)
    elif group.size == 1 and machine.in_slurm_shell():
        log.info("This is the shell of srun --pty, so one process trains alone. Use srun or mpiexec to start ranks.")
    elif "SLURM_STEP_NUM_TASKS" in os.environ and device == "cpu":
        _check_slurm_binding()


def _check_open_mpi_binding(group: ProcessGroup) -> None:
    """By default Open MPI binds each of one or two ranks to one core, and to the same core in every job."""
    bound, unbound = machine.usable_cores(), machine.unbound_cores()
    leaves_cores_idle = bound * group.on_host < unbound
    if leaves_cores_idle or (group.size <= 2 and bound == 1 < unbound):
        log.warning(
            "Open MPI has bound each rank to %d of the %d cores here. Give mpiexec --bind-to none, and the ranks of "
            "a host divide all of its cores.",
            *(bound, unbound),
        )


def _check_slurm_binding() -> None:
    """Since Slurm 22.05, srun may not take --cpus-per-task over from sbatch."""
    asked, bound = os.environ.get("SLURM_CPUS_PER_TASK", ""), machine.usable_cores()
    if asked.isdecimal() and bound < int(asked):
        log.warning(
            "The job has %s cores for each task, but this task may use %d. Give srun --cpus-per-task=%s too.",
            *(asked, bound, asked),
        )
