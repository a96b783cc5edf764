"""Plots: benchmarks' scores, training curves, and a corpus's size by language."""

import io
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from labse_jax import storage
from labse_jax.errors import require
from labse_jax.evaluation.report import Projections, Report, TableRow

# A run's (step, value) points, by stage and kind of metric.
Curves = dict[tuple[str, str], list[tuple[int, float]]]

# matplotlib's default colours are C0 to C9. Once they run out, the line's style changes.
_COLOURS = 10
_LINE_STYLES = ("-", "--", ":")
# Above these counts, a plot gets too crowded for labels, a legend or markers.
_MAX_LABELLED_BARS = 12
_MAX_LEGEND_ENTRIES = 12
_MAX_UPRIGHT_LABELS = 20
_MAX_MARKED_POINTS = 29


def picture_format(path: str) -> str:
    """Returns the image format that a file extension names, and refuses any that is not offered."""
    image_format = os.path.splitext(path)[1].lower().removeprefix(".")
    require(image_format in ("png", "svg", "pdf"), f"{path}: a plot is a .png, .svg or .pdf file")
    return image_format


def _render(figure: Figure, image_format: str) -> bytes:
    """Returns the content of a figure's image file."""
    image = io.BytesIO()
    figure.savefig(image, format=image_format, dpi=110)
    return image.getvalue()


def _save(figure: Figure, path: str) -> None:
    """Writes a figure in the format that the path's extension names."""
    storage.write_bytes(path, _render(figure, picture_format(path)))


def _colour(index: int) -> str:
    """Returns the default colour for a series, cycling when they run out."""
    return f"C{index % _COLOURS}"


def _plot_points(
    panel: Axes, points: Sequence[tuple[int, float]], *style: str, **line: Any
) -> None:
    """Plots (x, y) points. The other arguments are those of `Axes.plot`."""
    x, y = zip(*points, strict=True)
    panel.plot(x, y, *style, **line)


def draw_report(report: Report, path: str) -> None:
    """Saves a bar chart of the main metric for each of a benchmark's tables."""
    most_rows = max(map(len, report.tables.values()))
    figure = Figure((max(6.5, most_rows * 0.14), 3.2 * len(report.tables)), layout="constrained")
    figure.suptitle(report.title)
    panels = figure.subplots(len(report.tables), squeeze=False)[:, 0]
    for panel, (name, rows) in zip(panels, report.tables.items(), strict=True):
        _draw_bars(panel, name, rows, report.metric)
    _save(figure, path)


def _draw_bars(panel: Axes, title: str, rows: list[TableRow], metric: str) -> None:
    """Draws a bar for each row, and a diamond at the paper's figure. Many bars are sorted."""
    is_crowded = len(rows) > _MAX_LABELLED_BARS
    if is_crowded:
        rows = sorted(rows, key=lambda row: -row[metric])
    positions = range(len(rows))
    bars = panel.bar(positions, [row[metric] for row in rows], label="this model")
    labels = [str(next(iter(row.values()))).replace(" ", "\n") for row in rows]
    panel.set_xticks(positions, labels, rotation=90 if is_crowded else 0, size=8, parse_math=False)
    if not is_crowded:
        panel.bar_label(bars, fmt="%.1f", label_type="center", color="white")
    published = [(index, row["paper"]) for index, row in enumerate(rows) if row.get("paper")]
    if published:
        _plot_points(panel, published, "D", color="tab:orange", label="paper")
        panel.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    panel.set(title=title, ylabel=f"{metric.replace('_', ' ')} (%)", ylim=(0, 102))
    panel.margins(x=0.005 if is_crowded else 0.1)


def draw_quality_estimation(report: Report, projections: Projections, path: str) -> None:
    """Saves the correlations with their intervals, above scatter plots of the embeddings."""
    figure = Figure((max(7, 3.6 * len(projections.points)), 7), layout="constrained")
    figure.suptitle(report.title)
    top, bottom = figure.subfigures(2, squeeze=False)[:, 0]
    _draw_correlations(top.subplots(), report.tables["correlation"])
    _draw_projections(bottom, projections, report.tables["language identity"])
    _save(figure, path)


def _draw_correlations(panel: Axes, rows: list[TableRow]) -> None:
    """Draws each language pair's correlation as a bar, with its interval as an error bar."""
    below = [abs(row["low"] - row["r"]) for row in rows]
    above = [abs(row["high"] - row["r"]) for row in rows]
    labels = [f"{row['pair']}\n{row['r']:.3f}" for row in rows]
    panel.bar(labels, [row["r"] for row in rows], 0.6, yerr=[below, above], capsize=4)
    panel.set(ylabel="Pearson's r")


def _draw_projections(figure: SubFigure, projections: Projections, probes: list[TableRow]) -> None:
    """Draws each kind of embedding as points coloured by language, under its probe's accuracy."""
    panels = figure.subplots(1, len(projections.points), squeeze=False)[0]
    languages, language_indices = np.unique(projections.languages, return_inverse=True)
    # In random order, or the last language would cover the others.
    order = np.random.default_rng(0).permutation(len(language_indices))
    colours = [_colour(index) for index in language_indices[order]]
    for panel, probe in zip(panels, probes, strict=True):
        x, y = projections.points[probe["vectors"]][order].T
        panel.scatter(x, y, s=4, c=colours, linewidths=0)
        panel.set(title=f"{probe['vectors']}: probe {probe['accuracy']:.0f}%", xticks=[], yticks=[])
    keys = [Patch(color=_colour(index), label=code) for index, code in enumerate(languages)]
    figure.legend(handles=keys, loc="outside lower center", ncols=10, frameon=False)


def draw_curves(metrics: Sequence[Mapping[str, Any]], path: str) -> None:
    """Saves a run's training curves: a column for each stage, with losses above accuracies.

    Args:
        metrics: The run's logged rows, each with its `stage`, its `step` and some metrics.
        path: The image file.
    """
    stages = list(dict.fromkeys(row["stage"] for row in metrics))
    figure = Figure((max(6, 4 * len(stages)), 6), layout="constrained")
    columns = figure.subplots(2, len(stages), squeeze=False, sharex="col").T
    for stage, (losses, accuracies) in zip(stages, columns, strict=True):
        _draw_stage(losses, accuracies, [row for row in metrics if row["stage"] == stage])
        losses.set(title=stage)
        if len(stages) == 1 and losses.lines and not accuracies.lines:
            # The losses take the whole figure.
            accuracies.remove()
            losses.set(subplotspec=figure.add_gridspec()[0], xlabel="step")
            losses.tick_params(labelbottom=True)
    _save(figure, path)


def _draw_stage(losses: Axes, accuracies: Axes, rows: Sequence[Mapping[str, Any]]) -> None:
    """Draws one stage's training and held-out losses, and its held-out accuracies."""
    points_by_metric: dict[str, list[tuple[int, float]]] = {}
    for row in rows:
        for metric, value in row.items():
            points_by_metric.setdefault(metric, []).append((row["step"], value))
    for metric, points in points_by_metric.items():
        kind, _, subset = metric.partition("/")
        if kind == "loss":
            _plot_points(losses, points, color="gray", label="training")
        elif kind == "frequency_loss":
            _, unigram_loss = points[-1]
            losses.axhline(unigram_loss, color="k", ls=":", label=f"unigram baseline, {subset}")
        elif kind == "held_out_loss":
            _plot_points(losses, points, ".-", label=f"held-out {subset}")
        elif kind == "held_out_accuracy":
            _plot_points(accuracies, points, ".-", label=f"held-out {subset}")
    losses.set(ylabel="loss")
    accuracies.update_datalim([(0, 0)])
    accuracies.autoscale_view()
    accuracies.set(xlabel="step", ylabel="accuracy (%)", xlim=(0, None), ylim=(0, None))
    for panel in (losses, accuracies):
        if 0 < len(panel.lines) <= _MAX_LEGEND_ENTRIES:
            panel.legend(frameon=False, fontsize=8)


def draw_comparison(runs: Mapping[str, Curves], path: str) -> None:
    """Saves several runs' curves: a column for each stage, and a row for each kind of metric."""
    keys = [key for curves in runs.values() for key in curves]
    stages = list(dict.fromkeys(stage for stage, _ in keys))
    kinds = list(dict.fromkeys(kind for _, kind in keys))
    height = 2.6 * len(kinds) + 0.22 * len(runs)
    figure = Figure((max(6.5, 3.6 * len(stages)), height), layout="constrained")
    panels = figure.subplots(len(kinds), len(stages), squeeze=False, sharex="col")
    legend_lines = []
    for index, curves in enumerate(runs.values()):
        line_style = _LINE_STYLES[index // _COLOURS % len(_LINE_STYLES)]
        style: Any = {"color": _colour(index), "linestyle": line_style}
        legend_lines.append(Line2D([], [], **style))
        for (stage, kind), points in curves.items():
            panel = panels[kinds.index(kind), stages.index(stage)]
            marker = "." if len(points) <= _MAX_MARKED_POINTS else ""
            _plot_points(panel, points, marker=marker, **style)
    for stage, column in zip(stages, panels.T, strict=True):
        column[0].set(title=stage)
        column[-1].set(xlabel="step")
    for kind, row in zip(kinds, panels, strict=True):
        row[0].set(ylabel=kind.replace("held_out_", "held-out "))
    _add_literal_legend(figure, legend_lines, list(runs))
    _save(figure, path)


def _add_literal_legend(figure: Figure, lines: list[Line2D], names: list[str]) -> None:
    """Adds a legend that shows names as they are, even with a leading `_` or a `$` in them."""
    legend = figure.legend(lines, ["run"] * len(names), loc="outside lower center", frameon=False)
    for label, name in zip(legend.get_texts(), names, strict=True):
        label.set(text=name, parse_math=False)


def draw_corpus_sizes(rows: Sequence[Mapping[str, Any]], path: str) -> None:
    """Saves a bar chart of each `language`'s `monolingual` and `bilingual` counts."""
    _save(_corpus_sizes_figure(rows), path)


def corpus_sizes_png(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """Returns the chart of `draw_corpus_sizes` as the content of a PNG file."""
    return _render(_corpus_sizes_figure(rows), "png")


def _corpus_sizes_figure(rows: Sequence[Mapping[str, Any]]) -> Figure:
    """Draws each language's numbers of sentences and pairs side by side, on a log scale."""
    figure = Figure((max(6.5, len(rows) * 0.15), 3.4), layout="constrained")
    panel = figure.subplots()
    kinds = [kind for kind in ("monolingual", "bilingual") if any(row.get(kind) for row in rows)]
    for number, kind in enumerate(kinds):
        width = 0.8 / len(kinds)
        lefts = [index - 0.4 + number * width for index in range(len(rows))]
        panel.bar(lefts, [row[kind] for row in rows], width, align="edge", log=True, label=kind)
    labels = [row["language"] for row in rows]
    rotation = 90 if len(rows) > _MAX_UPRIGHT_LABELS else 0
    panel.set_xticks(range(len(rows)), labels, rotation=rotation, size=8)
    # Room for six at least, so that one language is not one bar across the page.
    panel.set(ylabel="sentences or pairs", xlim=(-0.7, max(len(rows), 6) - 0.3), ylim=(0.7, None))
    if kinds:
        figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure
