"""Advice in the log about the launcher that started this process, where its defaults do not suit training."""

import logging
import os

from seq2seq import machine
from seq2seq.training.distributed.device_context import DeviceContext
from seq2seq.training.distributed.process_group import ProcessGroup

log = logging.getLogger(__name__)


def advise(context: DeviceContext) -> None:
    """Log how to stop a job of Open MPI, and warn if the launcher has left a rank too few cores to compute on."""
    group, cores_matter = context.group, context.kernels.on_host
    if "OMPI_COMM_WORLD_SIZE" in os.environ:
        log.info(
            "To save and stop, send SIGUSR1 to mpiexec. After SIGTERM or Ctrl-C, Open MPI does not wait for a save."
        )
        if cores_matter:
            _check_open_mpi_binding(group)
    elif group.size == 1 and machine.in_slurm_shell():
        log.info("This is the shell of srun --pty, so one process trains alone. Use srun or mpiexec to start ranks.")
    elif "SLURM_STEP_NUM_TASKS" in os.environ and cores_matter:
        _check_slurm_binding()


def _check_open_mpi_binding(group: ProcessGroup) -> None:
    """Warn if the ranks leave cores idle, or have Open MPI's default binding.

    By default it binds each of one or two ranks to a single core, and to the same core in every job.
    """
    bound_cores, all_cores = machine.usable_cores(), machine.unbound_cores()
    leaves_cores_idle = bound_cores * group.local_size < all_cores
    has_default_binding = group.size <= 2 and bound_cores == 1 < all_cores
    if leaves_cores_idle or has_default_binding:
        log.warning(
            "Open MPI has bound each rank to %d of the %d cores here. Give mpiexec --bind-to none, and the ranks of "
            "a host divide all of its cores.",
            bound_cores,
            all_cores,
        )


def _check_slurm_binding() -> None:
    """Warn if the task has fewer cores than the job. Since Slurm 22.05, srun may not inherit --cpus-per-task."""
    asked, bound_cores = os.environ.get("SLURM_CPUS_PER_TASK", ""), machine.usable_cores()
    if asked.isdecimal() and bound_cores < int(asked):
        log.warning(
            "The job has %s cores for each task, but this task may use %d. Give srun --cpus-per-task=%s too.",
            asked,
            bound_cores,
            asked,
        )
