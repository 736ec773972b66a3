"""Drawing attention weights with matplotlib, as one heat map for each layer that attends to the source."""

import io
import logging
import warnings
from typing import Any

from matplotlib import font_manager, style
from matplotlib.figure import Figure
from matplotlib.textpath import text_to_path

from seq2seq.plots.attention import Attention
from seq2seq.plots.markup import writable

log = logging.getLogger(__name__)

_FONT, _POINTS = "DejaVu Sans", 9  # This font comes with matplotlib.
# These are in inches: the side of a cell, the gap between two panels, and the width of a row of panels.
_CELL, _GAP, _MAX_WIDTH = 0.22, 0.25, 12.0
_MAX_LABEL_LENGTH = 30


def heatmap(attention: Attention, kind: str) -> bytes:
    """Return an image of the format `kind`: png, svg or pdf. An SVG keeps its labels as text, in the viewer's fonts."""
    source, target = ([_label(token) for token in side] for side in (attention.source, attention.target))
    families, missing = _fonts_for("".join(source + target))
    if missing and kind != "svg":
        log.warning(
            "No installed font has %s. Install one (for Chinese, `apt install fonts-noto-cjk`), or write .svg.",
            " ".join(sorted(missing)[:8]),
        )
    settings: Any = {"font.family": families, "font.size": _POINTS, "svg.fonttype": "none", "pdf.fonttype": 42}
    content = io.BytesIO()
    # A user's own style would upset the sizes worked out here, and a token between dollar signs is not mathematics.
    with style.context(["default", settings, {"text.parse_math": False}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _figure(attention, source, target)
        dots = min(200, 8000 / max(figure.get_size_inches()))
        figure.savefig(content, format=kind, dpi=dots, bbox_inches="tight", pad_inches=0.12)
    return content.getvalue()


def _figure(attention: Attention, source: list[str], target: list[str]) -> Figure:
    layers, heads = attention.weights.shape[:2]
    width, height = _CELL * len(source), _CELL * len(target)
    rows = -(-layers // max(1, int(_MAX_WIDTH // width)))
    columns = -(-layers // rows)
    upright = _label_width(source) < _CELL
    # Above a panel stand its title and the source's labels, which slant by 60° (sine 0.87) unless they fit upright.
    heading = (0.2 if upright else _label_width(source) * 0.87 + 0.1) + 0.3
    whole = columns * (width + _GAP), rows * (height + heading)
    figure = Figure(figsize=whole)
    for layer, weights in enumerate(attention.weights.mean(1)):
        row, column = divmod(layer, columns)
        left, bottom = column * (width + _GAP), (rows - 1 - row) * (height + heading)
        axes = figure.add_axes((left / whole[0], bottom / whole[1], width / whole[0], height / whole[1]))
        cells = axes.pcolormesh(weights, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.4)
        axes.invert_yaxis()
        axes.xaxis.tick_top()
        slant: Any = {} if upright else {"rotation": 60, "ha": "left", "va": "center", "rotation_mode": "anchor"}
        axes.set_xticks([place + 0.5 for place in range(len(source))], source, **slant)
        axes.set_yticks([place + 0.5 for place in range(len(target))], target if column == 0 else [])
        axes.tick_params(length=0, pad=4)
        axes.spines[:].set_color("#c5cdd8")
        if layers > 1:
            axes.set_title(f"Layer {layer}", fontsize=_POINTS + 1, y=1 + (heading - 0.3) / height, pad=0)
    bar = figure.add_axes((1, (rows - 1) / rows, 0.1 / whole[0], height / whole[1]))
    scale = figure.colorbar(cells, bar, ticks=[0, 0.5, 1], label=f"Mean of {heads} heads" if heads > 1 else "Attention")
    scale.ax.tick_params(length=0)
    scale.ax.spines[:].set_visible(False)
    return figure


def _label(token: str) -> str:
    return writable(token if len(token) <= _MAX_LABEL_LENGTH else token[: _MAX_LABEL_LENGTH - 1] + "…")


def _label_width(labels: list[str]) -> float:
    """Return the width of the widest label apart from EOS, in inches."""
    font = font_manager.FontProperties()
    widths = (text_to_path.get_text_width_height_descent(label, font, False)[0] for label in labels[:-1])
    return float(max(widths, default=0)) / 72


def _fonts_for(text: str) -> tuple[list[str], set[str]]:
    """Return font families that together cover this text, and the characters that no installed font has."""
    families, missing = [_FONT], _lacking(font_manager.findfont(_FONT), set(text))
    # The system is asked anew, since matplotlib's own list does not notice a font that has just been installed.
    paths = font_manager.findSystemFonts() if missing else []
    for path in sorted(paths, key=lambda path: ("Sans" not in path, "Regular" not in path, path)):
        if missing and (left := _lacking(path, missing)) != missing:
            font_manager.fontManager.addfont(path)
            families.append(font_manager.get_font(path).family_name)
            missing = left
    return [*families, "sans-serif"], missing


def _lacking(font: str, characters: set[str]) -> set[str]:
    try:
        face = font_manager.get_font(font)
    except (OSError, RuntimeError):  # FreeType cannot open some fonts, such as those of coloured bitmaps.
        return characters
    return {character for character in characters if not face.get_char_index(ord(character))}
