"""What routing saves and what it risks, in a sentence each."""

from cpcli.kinds.cascade.schema import TierReport
from cpcli.messages import one_decimal, percent, quoted
from cpcli.reports.document import as_mean, whole_units

_A_RANGE = ". The table lacks outcomes that would show it exactly."
_RISKS = {
    "joint": "The worst tier keeps and fails {} of all tasks",
    "selective": "The worst tier fails {} of the tasks that it keeps",
    "miss": "The worst tier keeps {} of the tasks that it would fail",
    "cascade": "{} of tasks get a wrong answer from a cheaper tier",
    "regret": "{} of tasks fail at a cheaper tier where the last would succeed",
}
_GRADED_RISKS = {
    "joint": "A task loses {} of a full grade at the worst tier",
    "selective": "The tasks that the worst tier keeps lose {} of a full grade",
    "cascade": "A task loses {} of a full grade at the cheaper tiers",
    "regret": "A task gives up {} of a full grade against the last tier",
    "gap": "The mean grade is {} of a full grade below the last tier's",
}


def saving_in_words(relative_cost: float, last_tier: str) -> str:
    """Completes "costs …"."""
    change = f"{one_decimal(abs(1 - relative_cost))} {'less' if relative_cost < 1 else 'more'} than"
    return f"{'the same as' if relative_cost == 1 else change} always using {quoted(last_tier)}"


def headline(report: TierReport) -> str:
    return " ".join(filter(None, (_gain(report), _risk(report))))


def _gain(report: TierReport) -> str:
    policy, last = report.cascade, report.tiers[-1].name
    if policy.last_tier_rate is None:
        return ""
    if policy.abstained is not None and (policy.abstained or len(report.tiers) == 1):
        to_person = policy.abstained / report.n
        kept = f"Models keep {one_decimal(1 - to_person)} of tasks"
        return f"{kept}, and {one_decimal(to_person)} go to a person."
    if policy.relative_cost is None:
        early = one_decimal(1 - policy.last_tier_rate)
        return f"{early} of tasks are answered without {quoted(last)}."
    start = (
        "At the calibration's mean costs, routing" if report.cost_basis == "assumed" else "Routing"
    )
    audits = (
        f", with audits of {one_decimal(report.audits.n / report.n)} of the tasks"
        if report.audits
        else ""
    )
    return f"{start} costs {saving_in_words(policy.relative_cost, last)}{audits}."


def _risk(report: TierReport) -> str:
    if report.risk == "cost":
        return _spending(report)
    ends = report.violation_range or (report.violation_rate,)
    if ends[0] is None:
        return "No task counts towards the promised rate."
    if report.risk == "gap" and not report.graded:
        return _gap(report, [end or 0 for end in ends])
    found = " to ".join(one_decimal(end or 0, report.limit) for end in ends)
    said = (_GRADED_RISKS if report.graded else _RISKS)[report.risk].format(found)
    said += as_mean(report)
    if report.whole_unit:
        of_units = f"of {whole_units(report)} have tasks that"
        said = _RISKS[report.risk].replace("of tasks", of_units).format(found)
    said = f"{said}, where the limit is {percent(report.limit)}"
    return said + _A_RANGE if report.violation_range else f"{said}."


def _gap(report: TierReport, ends: list[float]) -> str:
    allowed = f"{as_mean(report)}, where {1000 * report.limit:g} more are allowed"
    if len(ends) > 1:
        found = f"{1000 * ends[0]:z.1f} to {1000 * ends[1]:z.1f}"
        return f"It gets {found} more tasks wrong in 1,000{allowed}{_A_RANGE}"
    more = "more" if ends[0] >= 0 else "fewer"
    return f"It gets {1000 * abs(ends[0]):.1f} {more} tasks wrong in 1,000{allowed}."


def _spending(report: TierReport) -> str:
    ends = report.violation_range or (report.violation_rate,)
    found = " to ".join(f"{(end or 0) * report.scale:.4g}" for end in ends)
    verb = "is assumed to cost" if report.basis == "assumed" else "costs"
    said = f"A task {verb} {found} on average{as_mean(report)}"
    if report.measured_cost is not None:
        given, measured = report.cascade.mean_cost or 0, report.measured_cost
        said += f" ({given:.4g} at the calibration's --costs; {measured:.4g} by the cost_ columns)"
    said += f", for a budget of {report.budget:g}"
    if (success := report.cascade.success_rate) is not None:
        name = "mean grade" if report.graded else "success rate"
        said += f", and the {name} is {one_decimal(success)}"
    return f"{said}."
