"""Small SVG charts, in which each program keeps its colour."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.compare.model import Failure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {"ringcached": "#0072b2", "memcached": "#d55e00", "pogocache": "#009e73",
           "floor": "#999999"}
STYLE = {
    "svg.fonttype": "none",  # text stays text, which keeps the files small
    "svg.hashsalt": "ringcache",  # equal data give equal files
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}

# Lines by program, each a list of (x, y).
Lines = Mapping[str, Sequence[tuple[float, float]]]


class Charts:
    """Each method writes NAME.svg and returns the Markdown that shows it."""

    def __init__(self, directory: Path, labels: Mapping[str, str]) -> None:
        self._directory = directory
        self._labels = labels

    def bars(self, name: str, caption: str, groups: Mapping[str, Mapping[str, float]]) -> str:
        """Each group is scaled to its longest bar, and every bar is labelled with its value."""
        figure = _figure(8, 0.8 + 0.62 * len(groups))
        axes = figure.subplots()
        height = 0.84 / len(COLOURS)
        for offset, (program, colour) in enumerate(COLOURS.items()):
            bars = [(index + offset * height, group[program] / max(group.values()), group[program])
                    for index, group in enumerate(groups.values()) if program in group]
            if bars:
                places, lengths, values = zip(*bars)
                drawn = axes.barh(places, lengths, height, color=colour,
                                  label=self._labels[program])
                axes.bar_label(drawn, [f"{value:,.0f}" for value in values], padding=3, size=7.5)
        axes.set_yticks([index + 0.42 - height / 2 for index in range(len(groups))], list(groups))
        axes.set(xticks=[], xlim=(0, 1.1), ylim=(len(groups) - 0.1, -0.3), xlabel=caption)
        axes.spines["bottom"].set_visible(False)
        return self._save(figure, axes, name, caption)

    def lines(self, name: str, x_label: str, y_label: str, panels: Mapping[str, Lines],
              logarithmic: bool = False) -> str:
        columns = min(len(panels), 2)
        figure = _figure(8, 0.4 + 2.8 * -(-len(panels) // columns))
        for index, (title, lines) in enumerate(panels.items()):
            axes = figure.add_subplot(-(-len(panels) // columns), columns, index + 1)
            for program, points in lines.items():
                if points:
                    axes.plot(*zip(*points), marker="o", markersize=4, color=COLOURS[program],
                              label=self._labels[program])
            axes.set(xlabel=x_label, ylabel=y_label)
            axes.set_title(title, parse_math=False)
            axes.set_xlim(left=0)
            if logarithmic:
                axes.set_yscale("log")
                axes.yaxis.set_major_formatter("{x:,.0f}")
                axes.yaxis.set_minor_formatter("")
                bottom, top = axes.get_ylim()
                axes.set_ylim(min(10, bottom), max(100, 1.2 * top))
            else:
                axes.set_ylim(bottom=0)
            axes.grid(axis="y", color="#e5e5e5")
        return self._save(figure, axes, name, f"{y_label} against {x_label.lower()}")

    def _save(self, figure: Any, axes: Any, name: str, description: str) -> str:
        figure.legend(*axes.get_legend_handles_labels(), loc="upper center", ncol=len(COLOURS))
        figure.tight_layout(rect=(0, 0, 1, 1 - 0.3 / figure.get_figheight()))
        figure.savefig(self._directory / f"{name}.svg", metadata={"Date": None, "Creator": None})
        return f"![{description}]({name}.svg)"


def _figure(width: float, height: float) -> Any:
    # Imported late: it takes a second, and a run without charts does not need it.
    try:
        import matplotlib.figure
    except ImportError:
        raise Failure("the charts need python3-matplotlib; the results are saved") from None
    matplotlib.rcParams.update(STYLE)
    return matplotlib.figure.Figure(figsize=(width, height))
