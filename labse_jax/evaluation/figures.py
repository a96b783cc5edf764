"""Pictures: a benchmark's bars, runs' curves and a corpus's sizes."""

import io
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from labse_jax import storage
from labse_jax.errors import require
from labse_jax.evaluation.report import Pictures, Report

# Steps and values, by stage and kind of metric.
Curves = dict[tuple[str, str], list[tuple[int, float]]]


def picture_format(path: str) -> str:
    kind = os.path.splitext(path)[1].lower().removeprefix(".")
    require(kind in ("png", "svg", "pdf"), f"{path}: a plot is a .png, .svg or .pdf file")
    return kind


def _rendered(figure: Figure, kind: str) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format=kind, dpi=110)
    return picture.getvalue()


def _save(figure: Figure, path: str) -> None:
    storage.write_bytes(path, _rendered(figure, picture_format(path)))


def draw_report(report: Report, path: str) -> None:
    longest = max(map(len, report.tables.values()))
    figure = Figure((max(6.5, longest * 0.14), 3.2 * len(report.tables)), layout="constrained")
    figure.suptitle(report.title)
    panels = figure.subplots(len(report.tables), squeeze=False)[:, 0]
    for panel, (name, rows) in zip(panels, report.tables.items(), strict=True):
        many = len(rows) > 12
        rows = sorted(rows, key=lambda row: -row[report.metric]) if many else rows
        bars = panel.bar(range(len(rows)), [row[report.metric] for row in rows], label="this model")
        labels = [str(next(iter(row.values()))).replace(" ", "\n") for row in rows]
        panel.set_xticks(range(len(rows)), labels, rotation=90 * many, size=8, parse_math=False)
        if not many:
            panel.bar_label(bars, fmt="%.1f", label_type="center", color="white")
        if published := [(at, row["paper"]) for at, row in enumerate(rows) if row.get("paper")]:
            panel.plot(*zip(*published, strict=True), "D", color="tab:orange", label="paper")
            panel.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        panel.set(title=name, ylabel=f"{report.metric.replace('_', ' ')} (%)", ylim=(0, 102))
        panel.margins(x=0.005 if many else 0.1)
    _save(figure, path)


def draw_quality_estimation(report: Report, pictures: Pictures, path: str) -> None:
    """The correlations with their intervals, above each kind of vector, coloured by language."""
    figure = Figure((max(7, 3.6 * len(pictures.points)), 7), layout="constrained")
    figure.suptitle(report.title)
    top, bottom = figure.subfigures(2, squeeze=False)[:, 0]
    rows, panel = report.tables["correlation"], top.subplots()
    errors = [[abs(row[bound] - row["r"]) for row in rows] for bound in ("low", "high")]
    labels = [f"{row['pair']}\n{row['r']:.3f}" for row in rows]
    panel.bar(labels, [row["r"] for row in rows], 0.6, yerr=errors, capsize=4)
    panel.set(ylabel="Pearson's r")
    panels = bottom.subplots(1, len(pictures.points), squeeze=False)[0]
    codes, numbers = np.unique(pictures.languages, return_inverse=True)
    # In random order, or the last language would cover the others.
    order, colours = np.random.default_rng(0).permutation(len(numbers)), numbers % 10
    for panel, row in zip(panels, report.tables["language identity"], strict=True):
        points = pictures.points[row["vectors"]][order]
        panel.scatter(*points.T, s=4, c=[f"C{n}" for n in colours[order]], linewidths=0)
        panel.set(title=f"{row['vectors']}: probe {row['accuracy']:.0f}%", xticks=[], yticks=[])
    keys = [Patch(color=f"C{n % 10}", label=code) for n, code in enumerate(codes)]
    bottom.legend(handles=keys, loc="outside lower center", ncols=10, frameon=False)
    _save(figure, path)


def draw_curves(metrics: Sequence[Mapping[str, Any]], path: str) -> None:
    """A column for each stage of a run: its losses above its held-out accuracies."""
    stages = list(dict.fromkeys(row["stage"] for row in metrics))
    figure = Figure((max(6, 4 * len(stages)), 6), layout="constrained")
    columns = figure.subplots(2, len(stages), squeeze=False, sharex="col").T
    for stage, (losses, accuracies) in zip(stages, columns, strict=True):
        curves: dict[str, list[tuple[int, float]]] = {}
        for row in (row for row in metrics if row["stage"] == stage):
            for name, value in row.items():
                curves.setdefault(name, []).append((row["step"], value))
        for name, points in curves.items():
            kind, _, part = name.partition("/")
            if kind == "loss":
                losses.plot(*zip(*points, strict=True), color="gray", label="training")
            elif kind == "frequency_loss":
                losses.axhline(points[-1][1], color="k", ls=":", label=f"frequencies, {part}")
            elif kind in ("held_out_loss", "held_out_accuracy"):
                panel = losses if kind == "held_out_loss" else accuracies
                panel.plot(*zip(*points, strict=True), ".-", label=f"held-out {part}")
        losses.set(title=stage, ylabel="loss")
        accuracies.update_datalim([(0, 0)])
        accuracies.autoscale_view()
        accuracies.set(xlabel="step", ylabel="accuracy (%)", xlim=(0, None), ylim=(0, None))
        for panel in (losses, accuracies):
            if 0 < len(panel.lines) <= 12:
                panel.legend(frameon=False, fontsize=8)
        if losses.lines and not accuracies.lines and len(stages) == 1:
            accuracies.remove()
            losses.set(subplotspec=figure.add_gridspec()[0], xlabel="step")
            losses.tick_params(labelbottom=True)
    _save(figure, path)


def draw_comparison(runs: Mapping[str, Curves], path: str) -> None:
    """A column for each stage, a row for each kind of metric, and a line for each run."""
    keys = [key for curves in runs.values() for key in curves]
    stages, kinds = (list(dict.fromkeys(part)) for part in zip(*keys, strict=True))
    height = 2.6 * len(kinds) + 0.22 * len(runs)
    figure = Figure((max(6.5, 3.6 * len(stages)), height), layout="constrained")
    panels = figure.subplots(len(kinds), len(stages), squeeze=False, sharex="col")
    lines = []
    for at, curves in enumerate(runs.values()):
        style: Any = {"color": f"C{at % 10}", "linestyle": ("-", "--", ":")[at // 10 % 3]}
        lines.append(Line2D([], [], **style))
        for (stage, kind), points in curves.items():
            panel = panels[kinds.index(kind), stages.index(stage)]
            panel.plot(*zip(*points, strict=True), marker="." * (len(points) < 30), **style)
    for stage, column in zip(stages, panels.T, strict=True):
        column[0].set(title=stage)
        column[-1].set(xlabel="step")
    for kind, row in zip(kinds, panels, strict=True):
        row[0].set(ylabel=kind.replace("held_out_", "held-out "))
    legend = figure.legend(lines, ["run"] * len(runs), loc="outside lower center", frameon=False)
    # Set apart, or a name with a leading _ would be left out, and one with $ read as a formula.
    for label, name in zip(legend.get_texts(), runs, strict=True):
        label.set(text=name, parse_math=False)
    _save(figure, path)


def _corpus_sizes(rows: Sequence[Mapping[str, Any]]) -> Figure:
    figure = Figure((max(6.5, len(rows) * 0.15), 3.4), layout="constrained")
    panel = figure.subplots()
    kinds = [kind for kind in ("monolingual", "bilingual") if any(row.get(kind) for row in rows)]
    for number, kind in enumerate(kinds):
        width = 0.8 / len(kinds)
        places = [at - 0.4 + number * width for at in range(len(rows))]
        panel.bar(places, [row[kind] for row in rows], width, align="edge", log=True, label=kind)
    labels = [row["language"] for row in rows]
    panel.set_xticks(range(len(rows)), labels, rotation=90 * (len(rows) > 20), size=8)
    # Room for six at least, so that one language is not one bar across the page.
    panel.set(ylabel="sentences or pairs", xlim=(-0.7, max(len(rows), 6) - 0.3), ylim=(0.7, None))
    if kinds:
        figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def draw_corpus_sizes(rows: Sequence[Mapping[str, Any]], path: str) -> None:
    _save(_corpus_sizes(rows), path)


def corpus_sizes_png(rows: Sequence[Mapping[str, Any]]) -> bytes:
    return _rendered(_corpus_sizes(rows), "png")
