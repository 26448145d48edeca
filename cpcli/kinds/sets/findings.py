"""What in an evaluation of sets needs attention, in words."""

from cpcli.formats.report import Finding
from cpcli.kinds.sets.schema import SetReport, SetThresholds
from cpcli.kinds.sets.views import by_class, by_confidence, slice_table
from cpcli.messages import listed, percent
from cpcli.reports.document import as_mean
from cpcli.reports.operating import point_name
from cpcli.reports.slices import SHIFTED, SliceTable, group_findings, slice_findings
from cpcli.stats import findings as common
from cpcli.stats.findings import Remedy
from cpcli.stats.rank import exact

_MANY_CLASSES = 20


def findings(
    report: SetReport, thresholds: SetThresholds, short: bool, rarest: float
) -> list[Finding]:
    """`rarest` is the share of the rows in the rarest class of any calibrated group."""
    target = percent(float(1 - exact(report.limit)))
    found = []
    if short:
        below = f"Coverage is {report.coverage:.1%}{as_mean(report)}, below the {target} target"
        found.append(common.beyond_noise(below, report.unit is not None))
    if "label" in thresholds.settings.crossed:
        found += slice_findings(by_class, report, SHIFTED)
    else:
        remedy, remedies = (
            "The promise is only an average over classes.",
            _for_classes(report, rarest),
        )
        found += slice_findings(by_class, report, remedy, remedies=remedies)
    found += group_findings(_groups_and_pairs, report)
    if not short and len(report.classes) > 2 and report.score != "aps":
        settings = {"score": "aps", "penalty": None, "free_ranks": None}
        aps = Remedy(does="Even that out with another score", settings=settings, needs_trial=True)
        remedy = "Easy cases make up for hard ones."
        found += slice_findings(by_confidence, report, remedy, named=1, remedies=[aps])
    if points := [point for point in report.operating_points if point.target]:
        if always := [point_name(it) for it in points if it.flagged_share == 1]:
            problem = f"Every row is flagged for {listed(always)}, so the flag says nothing there."
            found.append(Finding(problem, "Calibrate on more positive cases."))
        return found  # with an operating point, users act on the flag and not on the sets
    if report.full_share > 0.5:
        problem = f"{report.full_share:.1%} of sets hold every class, and so say nothing."
        found.append(Finding(problem, "Calibrate on more rows, or improve the model."))
    if report.empty_share > 0.01:
        problem = f"{report.empty_share:.1%} of sets are empty, and those cases are referred."
        choice = (
            "No class is likely enough for them. With --non-empty they get the top class, and are "
            "no longer referred, even where it is wrong."
        )
        found.append(Finding(problem, choice))
    return found


def _groups_and_pairs(report: SetReport) -> SliceTable:
    pairs = [each for each in report.undercovered_slices if each not in report.groups]
    return slice_table(report, "slices", "slice", [*report.groups, *pairs])


def _for_classes(report: SetReport, rarest: float) -> list[Remedy]:
    remedies = [common.by_label("class", rarest)]
    if len(report.classes) > _MANY_CLASSES:
        does = "Give similar classes a threshold of their own"
        remedies.append(Remedy(does=does, settings={"clustered": True}, needs_trial=True))
    return remedies
