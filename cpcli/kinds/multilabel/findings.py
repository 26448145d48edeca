"""What in an evaluation of several labels needs attention, in words."""

from collections.abc import Sequence

from cpcli.formats.report import Finding
from cpcli.kinds.multilabel.schema import LabelReport, LabelResult, LabelThresholds
from cpcli.kinds.multilabel.views import by_group
from cpcli.messages import counted, listed, percent, quoted
from cpcli.reports.slices import group_findings
from cpcli.stats import findings as common

_NAMED = 3


def findings(report: LabelReport, thresholds: LabelThresholds, is_over: bool) -> list[Finding]:
    """`is_over` says that a shared threshold is significantly over its limit."""
    found, has_units = [], report.unit is not None
    if is_over:
        rate = f"The violation rate is {report.violation_rate:.1%}, over {percent(report.limit)}"
        found.append(common.beyond_noise(rate, has_units))
    behind = sorted(
        (label for label in report.labels if label.short), key=lambda label: label.recall or 0
    )
    if behind and report.per_label:
        found.append(
            common.beyond_noise(
                f"Short of its promise: {_found(behind, report.is_over_units)}", has_units
            )
        )
    elif behind and not is_over:
        problem = (
            f"Some labels are far behind. A threshold shared by all finds {report.recall:.1%} of "
            f"the true labels, but {_found(behind, report.is_over_units)}."
        )
        promised = "nothing of misses" if report.loss == "false" else "only an average over labels"
        # Recall for each label does not imply any of these losses, so it is a choice, not a remedy.
        remedy = (
            f"This loss promises {promised}. If each label's recall matters more, promise that in "
            "its place, with --by label and no --loss."
        )
        found.append(Finding(problem, remedy))
    found += group_findings(by_group, report)
    always = [
        label.name for label in report.labels if label.flagged == report.n and label.n < report.n
    ]
    if always:
        problem = f"Every row is flagged for {listed(always)}, so those flags say nothing."
        found.append(Finding(problem, "Calibrate on more rows that have those labels."))
    if report.empty_rows == report.n and report.loss != "false":
        problem = "No row has a true label, so these rows say nothing about the promise."
        found.append(Finding(problem, "Check the labels, or evaluate on more rows."))
    return found


def _found(labels: Sequence[LabelResult], over_units: bool) -> str:
    if over_units:
        recalls = [f"{label.recall:.1%} for {quoted(label.name)}" for label in labels]
        return f"{_first(recalls)}, as means over units"
    return _first(
        [
            f"{label.found:,} of {label.n:,} for {quoted(label.name)} ({label.recall:.1%})"
            for label in labels
        ]
    )


def _first(phrases: Sequence[str]) -> str:
    more = len(phrases[_NAMED:])
    named = ", ".join(phrases[:_NAMED])
    return f"{named}, and likewise {counted(more, 'other')}" if more else named
