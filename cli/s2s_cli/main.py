"""The entry point: the subcommands, and how failures become exit statuses.

Subcommands import the library inside their functions, so that `s2s --help` answers at once.
"""

import atexit
import errno
import gc
import os
import signal
import sys
from typing import Any

import click

from s2s_cli import outputs
from s2s_cli.check import check
from s2s_cli.compare import compare
from s2s_cli.export import export
from s2s_cli.fetch import fetch
from s2s_cli.import_ import import_
from s2s_cli.inspect import inspect
from s2s_cli.report import report
from s2s_cli.sample import sample
from s2s_cli.score import score
from s2s_cli.serve import serve
from s2s_cli.test import test, translate
from s2s_cli.train import train
from s2s_cli.valid import valid
from s2s_cli.visualize import visualize
from seq2seq import console, machine
from seq2seq.errors import InputError, TrainingError, memory_errors


class _Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]

    def show(self, file: Any = None) -> None:
        if not (machine.launch()[0] and "train" in sys.argv[1:2]):  # All ranks share an error in training.
            super().show(file)


def _load_plugins(context: click.Context, option: click.Parameter, paths: tuple[str, ...]) -> None:
    if paths:
        from seq2seq import plugins

        for path in paths:
            plugins.load_file(path)
        context.meta["plugins"] = paths


def _plugin_option() -> click.Option:
    return click.Option(
        ["--plugin"],
        metavar="FILE.py",
        multiple=True,
        expose_value=False,
        callback=_load_plugins,
        help="A Python file to run first, which registers a model of your own.",
    )


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # They are listed in the order of use, and not of the alphabet.

    def invoke(self, ctx: click.Context) -> Any:
        outputs.buffer_stdout()
        try:
            with console.showing_log(), memory_errors():
                result = super().invoke(ctx)
            sys.stdout.flush()  # A failure here still sets the exit status.
            return result
        except InputError as error:
            raise _Failure(str(error), 2) from None
        except (TrainingError, FloatingPointError) as error:
            raise _Failure(str(error), 1) from None
        except MemoryError:
            raise _Failure("Out of memory. Allow more, or ask for less: a smaller model, batch or beam.", 1) from None
        except BrokenPipeError:  # The reader has had enough, as `head` does.
            outputs.abandon_stdout()
            sys.exit(0)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
                raise _Failure(str(error), 1) from None
            outputs.abandon_stdout()
            raise _Failure(f"Cannot write the output: {error.strerror}.", 1) from None
        except KeyboardInterrupt:
            sys.exit(130)


@click.group(
    cls=_Commands,
    commands=[
        train,
        test,
        translate,
        valid,
        compare,
        score,
        sample,
        serve,
        check,
        inspect,
        visualize,
        report,
        import_,
        export,
        fetch,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="s2s-toolkit", prog_name="s2s")
def main() -> None:
    """Train sequence-to-sequence models on an ordinary CPU, and translate with them."""
    if machine.launch()[0] == 1 and click.get_current_context().invoked_subcommand != "train":
        click.echo("Warning: ranks share only `s2s train`. Each of them runs this command by itself.", err=True)
    # A garbage collection stops every thread, and finds little: we make many small objects, but hardly any cycles.
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)
    # A thread that needs the interpreter for a moment between two kernels would otherwise wait 5 ms for a busy one.
    sys.setswitchinterval(2e-4)
    # Exiting by an exception lets the `with` blocks clear away half-written files.
    signal.signal(signal.SIGTERM, lambda kind, _: sys.exit(128 + kind))
    # We share the work among threads ourselves. Apple's BLAS can only be told to use one before it is loaded.
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")


# `translate` shares its list of options with `test`, so each command gets a new list.
for _command in main.commands.values():
    _command.params = [*_command.params, _plugin_option()]
