"""An evaluation of intervals, as a document."""

from __future__ import annotations

from collections.abc import Sequence

from cpcli.formats.report import Spread
from cpcli.kinds.intervals.schema import IntervalReport, IntervalSlice, Performance
from cpcli.messages import printable
from cpcli.reports.document import (
    Document,
    Grid,
    against_target,
    amount,
    as_mean,
    document,
    rate,
    span,
    spread,
    what_if_grids,
    whole_units,
)
from cpcli.reports.slices import SliceTable, coverage_measure, coverage_slice

_BRIEF_GROUPS = 4


def _size(value: float | None) -> str:
    if value is None:
        return "infinite"
    return amount(value) if abs(value) < 1e12 else f"{value:.4g}"


def _sizes(values: Spread | None) -> str:
    if values is None:
        return _size(None)
    return f"{_size(values.mean)} ({_size(values.low)}–{_size(values.high)})"


def by_group(report: IntervalReport) -> SliceTable:
    return _slice_table(report, "groups", "group", report.groups).worst_first()


def by_prediction(report: IntervalReport) -> SliceTable:
    return _slice_table(report, "predictions", "prediction", report.prediction_bins)


def _slice_table(
    report: IntervalReport, key: str, noun: str, slices: Sequence[IntervalSlice]
) -> SliceTable:
    rows, headings = [coverage_slice(each) for each in slices], []
    if any(each.mean_width is not None for each in slices):
        rows = [coverage_slice(each, _size(each.mean_width)) for each in slices]
        headings = ["mean width"]
    return SliceTable(
        key,
        noun,
        coverage_measure(report.alpha),
        rows,
        headings,
        key == "groups",
        report.is_over_units,
        report.whole_unit,
    )


def _beside_the_model(report: IntervalReport, uncalibrated: Performance) -> Grid:
    columns = ["interval", "coverage", "mean width", "median width", "interval score"]
    shown = 2 if uncalibrated.mean_width is None else len(columns)
    each: dict[str, IntervalReport | Performance] = {
        "calibrated": report,
        "the model's own": uncalibrated,
    }
    rows = [
        [name, rate(it.coverage), *map(_size, (it.mean_width, it.median_width, it.interval_score))]
        for name, it in each.items()
    ]
    note = f"The model's own is {uncalibrated.source}. A lower interval score is better."
    if report.mean_over == "units":
        rows[0][1] = rate(1 - (report.below + report.above) / report.n)
        note += " Both coverages are of all rows pooled."
    title, rows = "Beside the model's own interval", [row[:shown] for row in rows]
    return Grid("uncalibrated", title, columns[:shown], rows, note=printable(note), brief=2)


def _figures(report: IntervalReport) -> list[tuple[str, str]]:
    misses = (
        f"{count:,} {side} ({rate(count / report.n)})"
        for side, count in (("below", report.below), ("above", report.above))
    )
    figures = [
        (
            "Coverage",
            f"{rate(report.coverage)}{as_mean(report)}, interval {span(report.coverage_interval)}",
        ),
        ("Misses", ", ".join(misses)),
    ]
    if report.mean_margin is None:
        width = f"mean {_size(report.mean_width)}, median {_size(report.median_width)}"
        figures.append(("Width", f"{width}; interval score {_size(report.interval_score)}"))
    else:
        figures.append(("Margin", f"{report.mean_margin:.4g} beyond the prediction, on average"))
    if report.unit and not report.whole_unit:
        worth = f"{report.design_effect:.2f} rows count as one, allowing for {report.unit}"
        figures.append(("Dependence", worth))
    return figures


def _headline(report: IntervalReport) -> str:
    hold = "of intervals hold the true value"
    if report.whole_unit:
        hold = f"of {whole_units(report)} have the true value in all their intervals"
    covered = against_target(report, report.coverage).format(hold)
    if report.mean_margin is not None:
        return (
            f"{covered}. A bound lies {report.mean_margin:.4g} beyond the prediction, on average."
        )
    if report.mean_width is None:
        return f"{covered}. But {rate(report.infinite / report.n)} of them are infinite."
    width = f"They are {_size(report.mean_width)} wide on average"
    if (model := report.uncalibrated) and not report.whole_unit:  # its coverage is of rows
        width += f", where the model's own hold {rate(model.coverage)} at {_size(model.mean_width)}"
    return f"{covered}. {width}."


def describe(report: IntervalReport) -> Document:
    levels = [
        [f"{row.alpha:g}", rate(row.coverage), _size(row.mean_width)] for row in report.sensitivity
    ]
    sizes = [
        [f"{row.n:,}", spread(row.coverage), _sizes(row.mean_width)] for row in report.sample_sizes
    ]
    grids = [_beside_the_model(report, report.uncalibrated)] if report.uncalibrated else []
    grids += [
        by_group(report).grid(_BRIEF_GROUPS),
        by_prediction(report).grid(0 if report.uncalibrated else len(report.prediction_bins)),
        *what_if_grids(["coverage", "mean width"], levels, sizes),
    ]
    charts = f"{__package__}.charts:charts"
    return document(
        report, "Prediction intervals", _headline(report), _figures(report), grids, charts
    )
