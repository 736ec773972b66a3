"""Writing a diagram in the DOT language, and running Graphviz to turn that into an image."""

import html
import subprocess
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from seq2seq.errors import InputError
from seq2seq.plots.diagram import MAX_SHOWN, Arrow, Box, Diagram, ranks
from seq2seq.plots.markup import writable

_TIMEOUT_SECONDS = 120
_FONT = "Arial,Helvetica,sans-serif"
_INK, _FAINT = "#1f2933", "#5b6673"
_COLOURS = {"trainable": ("#fdeec8", "#d9a23b"), "input": ("#dcebfa", "#5b93cf"), "plain": ("#ffffff", "#9aa5b1")}
_SCOPE_FILLS = ("#f5f7fa", "#e9edf3")
_ARROWS = {"data": "", "control": "style=dotted", "recurrent": 'style=dashed, color="#3b78bd", constraint=false'}
_STYLE = f"""\
  graph [fontname="{_FONT}", fontcolor="{_INK}", newrank=true, nodesep=0.2, ranksep=0.19, pad=0.15, labelloc=t];
  node [fontname="{_FONT}", fontcolor="{_INK}", fontsize=11, shape=box, style="rounded,filled"];
  node [margin="0.1,0.05", height=0];
  edge [color="{_FAINT}", arrowsize=0.55, penwidth=1];"""


def source(diagram: Diagram, depth: int) -> str:
    """Return the DOT source of the diagram at this depth. A closed box is a node, and an open box is a cluster."""
    root, closed, arrows = diagram.root, set(diagram.shown(depth).values()), diagram.arrows_at(depth)
    ids = {box: f"n{number}" for number, box in enumerate(root.walk())}
    if len(closed) <= MAX_SHOWN:
        for box in root.children:
            arrows = _through_captions(box, closed, arrows)
    straight, entered = _straight_arrows(arrows, root), {arrow.target for arrow in arrows} - closed

    def statements(box: Box, level: int) -> Iterator[str]:
        indent, id, tip = "  " * level, ids[box], f"tooltip={_quoted(box.name)}"
        if box in closed:
            fill, line = _COLOURS[box.role]
            yield f'{indent}{id} [label={_label(box.heading, box.lines())}, fillcolor="{fill}", color="{line}", {tip}];'
            return
        fill, header = _SCOPE_FILLS[(level + 1) % 2], _label(box.heading, box.counts, "left")
        yield f"{indent}subgraph cluster_{id} {{"
        yield f'{indent}  graph [style="rounded,filled", color="#c5cdd8", fillcolor="{fill}", margin=8, {tip}];'
        yield f"{indent}  graph [labeljust=l, fontsize=11, label={_quoted('') if box in entered else header}];"
        if box in entered:
            yield f'{indent}  {id} [shape=plain, style="", label={_caption(box)}];'
        for child in box.children:
            yield from statements(child, level + 1)
        yield f"{indent}}}"

    def edge(arrow: Arrow) -> str:
        tail, head = ids[arrow.source], ids[arrow.target]
        style = ["weight=1000" if arrow in straight else _ARROWS[arrow.kind]]
        if arrow.source in entered:
            tail, style = f"{tail}:dot:{'c' if arrow in straight else 'e'}", [*style, "tailclip=false"]
        if arrow.target in entered:
            head, style = f"{head}:dot:n", [*style, "headclip=false, arrowhead=none"]
        return f"  {tail} -> {head} [{', '.join(filter(None, style))}];".replace(" []", "")

    title = f"  graph [label={_label(root.title, [*root.counts, *diagram.legend(), ' '])}, fontsize=14];"
    boxes = (line for box in root.children for line in statements(box, 1))
    return "\n".join(["digraph network {", _STYLE, title, *boxes, *map(edge, arrows), "}\n"])


def picture(diagram: Diagram, depth: int, kind: str) -> bytes:
    """Run Graphviz, and return its image in the format `kind`: svg, pdf or png."""
    if (count := len(set(diagram.shown(depth).values()))) > MAX_SHOWN:
        raise InputError(
            f"The picture would have {count:,} boxes, past the limit of {MAX_SHOWN:,}. Lower --depth, or write .dot."
        )
    command = ["dot", f"-T{kind}", *(["-Gdpi=144", "-Gsize=60,100"] if kind == "png" else [])]
    try:
        done = subprocess.run(
            command, input=source(diagram, depth).encode(), capture_output=True, timeout=_TIMEOUT_SECONDS
        )
    except FileNotFoundError:
        raise InputError(
            f"A .{kind} picture needs Graphviz: `apt install graphviz`, `brew install graphviz` or "
            "`winget install graphviz`. An .html one needs nothing."
        ) from None
    except subprocess.TimeoutExpired:
        raise InputError(f"Graphviz took over {_TIMEOUT_SECONDS} seconds. Lower --depth, or write .html.") from None
    if done.returncode:
        raise OSError(
            f"Graphviz failed; .html does without it. It said: {done.stderr.decode(errors='replace').strip()}"
        )
    return done.stdout


def _through_captions(box: Box, closed: set[Box], arrows: list[Arrow]) -> list[Arrow]:
    """Return the arrows, with the main input of each open box routed through its caption and branching out from there.

    Graphviz draws arrows across a cluster's label. So the caption becomes a node instead, with a dot beside its text
    that the arrow passes through.
    """
    if box in closed:
        return arrows
    order = {part: number for number, part in enumerate(box.walk())}
    entering = [
        arrow for arrow in arrows if arrow.kind == "data" and arrow.target in order and arrow.source not in order
    ]
    if entering:
        uses = Counter(arrow.source for arrow in entering)
        main = min(reversed(entering), key=lambda a: (-_shared_scopes(a), order[a.target], -uses[a.source])).source
        fan = {arrow for arrow in entering if arrow.source is main}
        arrows = [*(Arrow(box, a.target, "data") if a in fan else a for a in arrows), Arrow(main, box, "data")]
    for child in box.children:
        arrows = _through_captions(child, closed, arrows)
    return arrows


def _straight_arrows(arrows: list[Arrow], root: Box) -> set[Arrow]:
    """Choose the arrows to draw straight: those on the longest path in each scope. A box has one in and one out."""
    # An arrow from outside into the middle of a box, as from the encoder to the decoder, would pull both out of line.
    arrows = [a for a in arrows if _shared_scopes(a) or "/" not in a.target.name]
    rank = ranks(arrows, root)

    def detour(arrow: Arrow) -> tuple[int, int]:
        return -_shared_scopes(arrow), rank[arrow.target] - rank[arrow.source]

    leaving: dict[Box, Arrow] = {}
    entered: set[Box] = set()
    for arrow in sorted(arrows, key=detour):
        if arrow.kind == "data" and arrow.source not in leaving and arrow.target not in entered:
            leaving[arrow.source] = arrow
            entered.add(arrow.target)
    return set(leaving.values())


def _shared_scopes(arrow: Arrow) -> int:
    """Count the boxes that enclose both ends of the arrow."""
    pairs = zip(arrow.source.name.split("/"), arrow.target.name.split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _label(heading: str, lines: list[str], align: str = "center") -> str:
    cells = [f"<b>{_text(heading) or ' '}</b>"]
    cells += [f'<font point-size="9" color="{_FAINT}">{_text(line)}</font>' for line in lines if line]
    body = "".join(f'<tr><td align="{align}">{cell}</td></tr>' for cell in cells)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{body}</table>>'


def _caption(box: Box) -> str:
    """Return the label of a caption node. Its arrows meet in a dot, which hides the gap that Graphviz leaves there."""
    text = _label(box.heading, box.counts, "right")[1:-1]
    size = 'fixedsize="true" width="6" height="6"'
    dot = f'<table border="0" cellspacing="2" cellpadding="0" style="rounded" bgcolor="{_FAINT}" {size}>'
    dot += '<tr><td port="dot" width="2" height="2"></td></tr></table>'
    return (
        f'<<table border="0" cellspacing="0" cellpadding="0"><tr><td>{text}</td><td width="14">{dot}</td></tr></table>>'
    )


def _text(text: str) -> str:
    """Escape and shorten a label. Graphviz interprets entities and backslashes, and fails on very long labels."""
    short = text if len(text) <= 200 else text[:199] + "…"
    return html.escape(writable(short)).replace("\\", "\\\\")


def _quoted(text: str) -> str:
    return f'"{_text(text)}"'
