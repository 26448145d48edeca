"""The document of either kind of report."""

from cpcli.formats.report import Report, SetReport
from cpcli.reports import of_sets, of_tiers
from cpcli.reports.document import Document


def describe(report: Report) -> Document:
    return of_sets.describe(report) if isinstance(report, SetReport) else of_tiers.describe(report)
