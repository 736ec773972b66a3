"""Running the examples of a page of the manual, as they stand but for the size of what they train."""

import re
import shlex
from pathlib import Path

from helpers import ROOT, s2s

BRIEF = ["--set=train.max_steps=2", "--set=model.dim=16", "--set=model.ffn_dim=16"]


def blocks(page, *languages):
    """Return the language and the text of each code block of a page, such as "docs/models.md"."""
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.S | re.M)
    return [(language, text) for language, text in found if language in languages]


def names_in_table(page, heading):
    """Return the names in the first column of the first table below a heading."""
    section = (ROOT / page).read_text("utf-8").partition(f"# {heading}\n")[2]
    rows = re.search(r"^\| --- .*\n((?:\|.*\n)+)", section, re.M)[1].splitlines()
    return {name for row in rows for name in re.findall("`(.*?)`", row.split("|")[1])}


def follow(page, skip=(), brief=BRIEF):
    """Run a page's examples in order, in the working directory, and return the results of its commands.

    A block whose first line is a comment with a file's name is saved as that file. Lines of the shell that begin with
    one of `skip` are left out. The Python blocks share their variables.
    """
    results, variables = [], {}
    for language, text in blocks(page, "sh", "python", "yaml"):
        if name := re.match(r"# (\S+\.\w+)\n", text):
            Path(name[1]).write_text(text, "utf-8")
        elif language == "python":
            exec(text, variables)
        elif language == "sh":
            lines = [
                line for line in text.replace("\\\n", "").splitlines() if line and not line.startswith(("#", *skip))
            ]
            results += [run(line, brief) for line in lines]
    return results


def run(line, brief=BRIEF):
    """Run one line of the form `[echo TEXT |] s2s ... [< FILE] [> FILE]`, in this process."""
    words, given, output = shlex.split(line, comments=True), None, None
    if words[0] == "echo":
        given, words = " ".join(words[1 : words.index("|")]) + "\n", words[words.index("|") + 1 :]
    if words[-2:-1] == [">"]:
        words, output = words[:-2], Path(words[-1])
    if words[-2:-1] == ["<"]:
        words, given = words[:-2], Path(words[-1]).read_bytes()
    assert words[0] == "s2s", f"No test runs this line: {line}"
    result = s2s(*words[1:], *(brief if words[1] == "train" else ()), input=given)
    if output:
        output.write_bytes(result.stdout_bytes)
    return result
