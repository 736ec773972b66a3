"""A process that forks, as a server's does, while another of its threads is translating."""

import subprocess
import sys

from helpers import linux_only

# A thread stops at its nth call, and the main thread forks there. Each trial has a process of its own, in which nothing
# has been loaded yet.
PROGRAM = """
import os, signal, sys, threading, warnings
import seq2seq

warnings.simplefilter("ignore", DeprecationWarning)  # of fork beside threads, from Python 3.12
load, LINES = seq2seq.load, ["one two three four five six"] * 30

def in_child(function):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(function())
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

def trial(calls):
    model, stopped, forked = load(sys.argv[1], threads=2), threading.Event(), threading.Event()
    os.register_at_fork(after_in_parent=forked.set)

    def count(frame, event, argument):
        nonlocal calls
        calls -= event == "call"
        if calls == 0:
            sys.setprofile(None)
            stopped.set()
            forked.wait(0.2)  # or the fork is waiting for a lock that this thread holds

    def first():
        sys.setprofile(count)
        model.translate(LINES, 1)
        stopped.set()

    (thread := threading.Thread(target=first)).start()
    stopped.wait()
    status = in_child(lambda: model.translate(LINES, 1) != load(sys.argv[1]).translate(LINES, 1))
    thread.join()
    return status != 0

for calls in sorted({int(1.45**power) for power in range(24)}):
    if in_child(lambda: trial(calls)):
        sys.exit(f"The child of a fork at call {calls} did not translate.")
"""


@linux_only
def test_the_child_of_a_fork_during_the_first_translation_can_translate(trained):
    result = subprocess.run([sys.executable, "-c", PROGRAM, trained], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
