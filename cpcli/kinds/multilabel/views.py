"""An evaluation of several labels a row, as a document."""

from __future__ import annotations

from cpcli.kinds.multilabel.schema import LabelReport, LabelResult
from cpcli.messages import counted, one_decimal, percent, printable, quoted
from cpcli.reports.document import (
    Document,
    Grid,
    amount,
    as_mean,
    document,
    rate,
    span,
    spread,
    what_if_grids,
    whole_units,
)
from cpcli.reports.operating import points_grids
from cpcli.reports.slices import Measure, SliceRate, SliceTable

_BRIEF_LABELS, _BRIEF_GROUPS = 5, 4


def worst_labels(report: LabelReport) -> list[LabelResult]:
    return sorted(report.labels, key=lambda it: (not it.n, (it.recall or 0) - it.target))


def by_group(report: LabelReport) -> SliceTable:
    rows = [
        SliceRate(
            name=group.name,
            column=group.column,
            rate_of=group.label,
            n=group.n,
            count=None,
            value=group.violation_rate,
            interval=group.interval,
            flagged=group.over,
            target=group.limit,
            more=[amount(group.mean_set_size)],
        )
        for group in report.groups
        if group.n
    ]
    measure = Measure("violation rate", report.alpha, "rows")
    return SliceTable(
        "groups",
        "group",
        measure,
        rows,
        ["flags a row"],
        True,
        report.is_over_units,
        report.whole_unit,
    ).worst_first()


def _headline(report: LabelReport) -> str:
    flags = (
        f"A row gets {report.mean_set_size:.2f} of {counted(len(report.labels), 'flag')} on average"
    )
    if report.violation_rate is None:
        return f"{flags}. None of {counted(report.n, 'row')} has a true label."
    if report.per_label:
        worst = worst_labels(report)[0]
        return (
            f"{flags}, which find {rate(report.recall)} of the true labels. The furthest behind is "
            f"{quoted(worst.name)}, with {rate(worst.recall)}{as_mean(report)} for a target "
            f"of {percent(worst.target)}."
        )
    lost = {
        "missed": "of a row's true labels are missed",
        "any-missed": "of the rows with true labels have one missed",
        "false": "of a row's flags are wrong",
    }[report.loss]
    found = one_decimal(report.violation_rate, report.limit)
    lost += as_mean(report)
    if report.whole_unit:
        lost = f"of {whole_units(report)} have a true label missed, of those that have any"
    return f"{flags}. {found} {lost}, where {percent(report.limit)} are allowed."


def _figures(report: LabelReport) -> list[tuple[str, str]]:
    of = "the highest of the labels' miss rates" if report.per_label else f"--loss {report.loss}"
    interval = span(report.violation_interval)
    flags = f"{amount(report.mean_set_size)} a row, of {counted(len(report.labels), 'label')}"
    figures = [
        ("Violations", f"{rate(report.violation_rate)}, interval {interval} ({of})"),
        ("Flags", f"{flags}; recall {rate(report.recall)}, precision {rate(report.precision)}"),
    ]
    if report.empty_rows:
        idle = (
            f"{report.empty_rows:,} of {report.n:,} rows have nothing to find. They get "
            f"{amount(report.empty_mean_set_size)} flags a row, and "
            f"{rate(report.empty_flagged_share)} get at least one"
        )
        figures.append(("No label", idle))
    return figures


def _labels(report: LabelReport) -> Grid:
    labels = worst_labels(report)
    columns = ["label", "found", "recall", "95% interval", "precision", "target"]
    if report.whole_unit:
        columns[1] = "units found"
    elif report.is_over_units:
        columns[1:3] = "rows found", "mean over units"
    shown = len(columns) - 1 if len({it.target for it in labels}) == 1 else len(columns)
    rows = [
        [
            printable(it.name),
            f"{it.found:,} of {it.n:,}",
            rate(it.recall),
            span(it.recall_interval),
            rate(it.precision),
            percent(it.target),
        ][:shown]
        for it in labels
    ]
    flagged = [it.short for it in labels]
    return Grid("labels", "Each label", columns[:shown], rows, flagged, brief=_BRIEF_LABELS)


def describe(report: LabelReport) -> Document:
    columns = ["highest miss rate" if report.per_label else "violation rate", "flags a row"]
    levels = [
        [f"{it.alpha:g}", rate(it.violation_rate), amount(it.mean_set_size)]
        for it in report.sensitivity
    ]
    sizes = [
        [f"{it.n:,}", spread(it.violation_rate), spread(it.mean_set_size, ".2f")]
        for it in report.sample_sizes
    ]
    grids = [
        *points_grids(report, report.operating_points, leads=True),
        _labels(report),
        by_group(report).grid(_BRIEF_GROUPS, "The rows are those that count towards the rate."),
        *what_if_grids(columns, levels, sizes),
    ]
    charts = f"{__package__}.charts:charts"
    return document(
        report, "Several labels a row", _headline(report), _figures(report), grids, charts
    )
