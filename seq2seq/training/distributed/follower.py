"""What every rank but rank 0 does: wait for a command, obey it, and wait for the next."""

from contextlib import suppress
from typing import Any

from seq2seq import console
from seq2seq.errors import InputError
from seq2seq.training.distributed.commands import BuildReplica, Command, FindContext, Finish, Restore, Score, Step
from seq2seq.training.distributed.data_parallel import DataParallelReplica
from seq2seq.training.distributed.device_context import DeviceContext
from seq2seq.training.distributed.process_group import COLLECTIVE_ERRORS, ProcessGroup
from seq2seq.training.signals import StopRequest


def follow(group: ProcessGroup) -> Any:
    """Run a whole process as a follower. It logs nothing, and ends as rank 0 does: with its result or its error."""
    with console.silenced():
        finish = obey_commands(group)
    if finish.error is not None:
        raise finish.error
    return finish.result


def obey_commands(group: ProcessGroup) -> Finish:
    """Obey rank 0 until training is over, and return its last command."""
    # A signal is only noted here. The next step passes it on to rank 0, which saves the run and ends it.
    with StopRequest(raise_on_exit=False) as stop:
        while True:
            command: Command = group.broadcast(None)
            # Rank 0 gets these errors too, and decides what to do about them.
            with group.aborting_on_error(), suppress(InputError, *COLLECTIVE_ERRORS):
                match command:
                    case FindContext(settings):
                        context = DeviceContext.find(group, settings)
                    case BuildReplica(spec):
                        replica = DataParallelReplica.build(context, spec, stop)
                    case Restore(name, array, optimizer_steps):
                        replica.restore(name, array, optimizer_steps)
                    case Step(batch, regularization, learning_rate):
                        replica.step(batch, regularization, learning_rate)
                    case Score(batch_tokens):
                        replica.score(batch_tokens)
                    case Finish():
                        return command
