"""An evaluation of sets, as a document."""

from __future__ import annotations

from collections.abc import Sequence

from cpcli.formats.report import OperatingPoint
from cpcli.kinds.sets.schema import SetReport, Slice
from cpcli.messages import percent, printable, quoted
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
    whole_units,
)
from cpcli.reports.operating import headline, points_grids
from cpcli.reports.slices import SliceTable, coverage_measure, coverage_slice
from cpcli.stats.rank import complement

_SIZES = 6


def asked_points(report: SetReport) -> list[OperatingPoint]:
    """The operating points of `--sensitivity`. With any, details of sets appear only in JSON."""
    return [point for point in report.operating_points if point.target]


def shown_points(report: SetReport) -> list[OperatingPoint]:
    """The operating points that were asked for, or else those of the positive class of two."""
    points = report.operating_points
    return asked_points(report) or [it for it in points if it.class_ == points[0].class_]


def slice_table(report: SetReport, key: str, noun: str, slices: Sequence[Slice]) -> SliceTable:
    rows = [coverage_slice(each, amount(each.mean_set_size)) for each in slices]
    are_groups = key in ("groups", "slices")
    return SliceTable(
        key,
        noun,
        coverage_measure(report.alpha),
        rows,
        ["mean size"],
        are_groups,
        report.is_over_units,
        report.whole_unit,
    )


def by_class(report: SetReport) -> SliceTable:
    return slice_table(report, "classes", "class", report.classes).worst_first()


def by_group(report: SetReport) -> SliceTable:
    return slice_table(report, "groups", "group", report.groups).worst_first()


def by_confidence(report: SetReport) -> SliceTable:
    return slice_table(report, "confidence", "top probability", report.confidence_bins)


def _sizes(report: SetReport) -> str:
    rows = report.size_histogram
    shown = [f"{row.size}: {rate(row.share)}" for row in rows[:_SIZES]]
    if rest := rows[_SIZES:]:
        shown[-1] = f"more: {rate(sum(row.share for row in [rows[_SIZES - 1], *rest]))}"
    return "; ".join(shown)


def _figures(report: SetReport) -> list[tuple[str, str]]:
    referral = report.referral
    figures = [
        (
            "Coverage",
            f"{rate(report.coverage)}{as_mean(report)}, interval {span(report.coverage_interval)}, "
            f"expected {span(report.expected_coverage)}",
        ),
        (
            "Set size",
            f"mean {report.mean_set_size:.2f}; {rate(report.empty_share)} empty, "
            f"{rate(report.single_share)} single, {rate(report.full_share)} full",
        ),
        ("Sizes", _sizes(report)),
        (
            "Gaps",
            f"by class {rate(report.class_coverage_gap)} on average, "
            f"by set size {rate(report.size_stratified_violation)} at most",
        ),
        (
            "Referral",
            f"{rate(referral.referred_share)} referred; accuracy on the rest "
            f"{rate(referral.accuracy)} (by top probability "
            f"{rate(referral.accuracy_by_top_probability)}, by entropy "
            f"{rate(referral.accuracy_by_entropy)})",
        ),
    ]
    if asked_points(report):
        figures = figures[:2]
    elif referral.positive_class:
        rates = "sensitivity {}, specificity {}".format
        every = rates(rate(referral.overall_sensitivity), rate(referral.overall_specificity))
        figures += [
            ("All cases", f"{every}, counting referrals as {quoted(referral.positive_class)}"),
            ("Not referred", rates(rate(referral.sensitivity), rate(referral.specificity))),
        ]
    if report.unit and not report.whole_unit:
        worth = f"{report.design_effect:.2f} rows count as one, allowing for {report.unit}"
        figures.append(("Dependence", worth))
    return figures


def _headline(report: SetReport) -> str:
    if points := asked_points(report):
        overall = (point for point in points if not point.column)
        return headline(
            report, min(overall, key=lambda it: (it.sensitivity or 0) - (it.target or 0))
        )
    hold = "of sets hold the true class"
    if report.whole_unit:
        hold = f"of {whole_units(report)} have the true class in all their sets"
    covered = against_target(report, report.coverage).format(hold)
    if report.mean_limit is None and any(each.target for each in report.classes):
        usual = complement(report.alpha)
        worst = min(
            (c for c in report.classes if c.n),
            key=lambda c: (c.coverage or 0) - (c.target or usual),
        )
        covered = (
            f"The class furthest behind its target of {percent(worst.target or usual)} is "
            f"{quoted(worst.name)}, covered in {rate(worst.coverage)} of cases{as_mean(report)}"
        )
    answered = (
        f"{rate(report.single_share)} of cases get one answer, and "
        f"{rate(report.referral.referred_share)} are referred"
    )
    if len(report.classes) > 2:
        answered += f"; a set holds {report.mean_set_size:.2f} classes on average"
    return f"{covered}. {answered}."


def _classes_by_level(report: SetReport) -> Grid:
    levels = report.sensitivity
    rows = [
        [
            printable(each.name),
            *(rate(level.class_coverage[each.name]) for level in levels),
        ]
        for each in by_class(report).slices
        if levels
    ]
    columns = ["class", *(f"α={level.alpha:g}" for level in levels)]
    has_class_levels = any(each.target for each in report.classes)
    note = "Each α is tried on every class." if has_class_levels else ""
    title, brief = "Each class's coverage at other levels", (4 if len(levels) <= _SIZES else 0)
    return Grid("class-levels", title, columns, rows, (), note, brief)


def describe(report: SetReport) -> Document:
    looks = (
        f"Found among {report.slices_searched:,} groups and pairs, allowing for that many looks."
    )
    columns = {group.column for group in report.groups}
    pairs = [each for each in report.undercovered_slices if each.column not in columns]
    grids = [
        by_class(report).grid(brief=0 if asked_points(report) else 4),
        by_group(report).grid(brief=4),
        slice_table(report, "slices", "pair of groups", pairs).grid(brief=2, note=looks),
        by_confidence(report).grid(brief=0),
        slice_table(report, "strata", "set size", report.size_strata).grid(brief=0),
        Grid(
            "sizes",
            "Set sizes",
            ["size", "sets", "share"],
            [[str(row.size), f"{row.n:,}", rate(row.share)] for row in report.size_histogram],
        ),
        Grid(
            "sensitivity",
            "Other levels of α",
            ["α", "coverage", "mean size", "referred"],
            [
                [
                    f"{row.alpha:g}",
                    rate(row.coverage),
                    amount(row.mean_set_size),
                    rate(row.referred_share),
                ]
                for row in report.sensitivity
            ],
            brief=len(report.sensitivity),
        ),
        _classes_by_level(report),
        Grid(
            "samples",
            "Other calibration sizes",
            ["rows", "coverage", "exact law", "mean size"],
            [
                [
                    f"{row.n:,}",
                    spread(row.coverage),
                    spread(row.exact_coverage),
                    spread(row.mean_set_size, ".2f"),
                ]
                for row in report.sample_sizes
            ],
            note="The mean, and the 5th to 95th percentile, over resamples.",
            brief=len(report.sample_sizes),
        ),
    ]
    title = "Prediction sets"
    if asked_points(report):
        title = "Operating point"
        grids = [grid for grid in grids if grid.key not in ("confidence", "strata", "sizes")]
    points = points_grids(report, shown_points(report), leads=bool(asked_points(report)))
    summary, charts = _headline(report), f"{__package__}.charts:charts"
    return document(report, title, summary, _figures(report), [*points, *grids], charts)
