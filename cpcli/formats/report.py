"""The result of `evaluate`, which every view shows. A rate of 0 out of 0 is null."""

from typing import Literal, TypeAlias

from cpcli.choices import GateName, Method, Pay, Risk
from cpcli.formats.codec import Record

Interval: TypeAlias = tuple[float, float]


class Check(Record, frozen=True):
    """One gated rate or mean."""

    name: str
    value: float | None
    limit: float
    passed: bool
    message: str
    count: int | None = None
    n: int | None = None
    interval: Interval | None = None
    upper_bound: float | None = None
    p_value: float | None = None


class Gate(Record, frozen=True):
    name: GateName | None
    passed: bool | None
    """Null when nothing was gated."""
    message: str
    verdicts: dict[GateName, bool]
    """What each gate would say of the rates."""
    checks: list[Check]


class Finding(Record, frozen=True):
    """Something that needs attention, and what addresses it."""

    problem: str
    remedy: str


class Spread(Record, frozen=True):
    """The mean, and the 5th and 95th percentiles, over resampled calibration sets."""

    mean: float
    low: float
    high: float


class Slice(Record, frozen=True, kw_only=True):
    """Coverage on some of the rows."""

    name: str
    column: str | None
    n: int
    covered: int
    coverage: float | None
    interval: Interval | None
    mean_set_size: float | None
    absent: bool
    short: bool
    """Significantly below the target, allowing for the number of slices looked at."""


class SizeCount(Record, frozen=True):
    size: int
    n: int
    share: float


class ReferralPoint(Record, frozen=True):
    """The error rate on the rest, when the least sure share of the rows is referred."""

    referred_share: float
    error_by_top_probability: float | None
    error_by_entropy: float | None


class Referral(Record, frozen=True, kw_only=True):
    referred_share: float
    accuracy: float | None
    """On the rows that are not referred."""
    accuracy_by_top_probability: float | None
    accuracy_by_entropy: float | None
    accuracy_without_referral: float
    positive_class: str | None
    sensitivity: float | None
    specificity: float | None
    curve: list[ReferralPoint]


class SetSensitivity(Record, frozen=True):
    alpha: float
    coverage: float
    violation_rate: float
    mean_set_size: float
    referred_share: float


class SetSampleSize(Record, frozen=True):
    n: int
    repeats: int
    coverage: Spread
    mean_set_size: Spread
    exact_coverage: Spread | None
    """The law for one threshold without ties, on a test file of this size."""


class _Report(Record, frozen=True, kw_only=True, tag_field="kind"):
    format_version: Literal[1]
    tool_version: str
    n: int
    alpha: float
    """The limit that is gated on."""
    calibrated_alpha: float
    guarantee: str
    violation_rate: float | None
    unit: str | None
    gate: Gate
    findings: list[Finding]


class SetReport(_Report, frozen=True, kw_only=True, tag="sets-report"):
    """How prediction sets did on labelled rows."""

    score: str
    covered: int
    coverage: float
    coverage_interval: Interval
    expected_coverage: Interval
    """Where 95% of correct calibrations without ties land, on a test file of this size."""
    design_effect: float
    mean_set_size: float
    empty_share: float
    single_share: float
    full_share: float
    size_histogram: list[SizeCount]
    class_coverage_gap: float
    size_stratified_violation: float
    worst_group: Slice | None
    classes: list[Slice]
    groups: list[Slice]
    confidence_bins: list[Slice]
    size_strata: list[Slice]
    undercovered_slices: list[Slice]
    slices_searched: int
    referral: Referral
    sensitivity: list[SetSensitivity]
    sample_sizes: list[SetSampleSize]


class Rates(Record, frozen=True, kw_only=True):
    """What a tier's threshold does to some tasks. Null where a router's log cannot show it."""

    n: int
    kept: int
    kept_failures: int
    joint_rate: float | None
    selective_rate: float | None
    miss_rate: float | None
    escalation_rate: float | None


class ReliabilityBin(Record, frozen=True):
    n: int
    mean_p: float
    success_rate: float


class TierResult(Rates, frozen=True, kw_only=True):
    name: str
    threshold: float | None
    """Null also where it depends on the group."""
    promised: bool
    reached: Rates
    reliability: list[ReliabilityBin]


class Policy(Record, frozen=True, kw_only=True):
    """What a way of routing does to the tasks. Null where the table cannot show it."""

    name: str
    success_rate: float | None
    violation_rate: float | None
    """The share of tasks that a tier with a promise keeps and fails."""
    regret_rate: float | None
    escalation_rate: float | None
    """The share that the first tier does not keep."""
    last_tier_rate: float | None
    """The share that gets as far as the last tier."""
    mean_cost: float | None
    relative_cost: float | None
    """Against always using the last tier."""
    counts: dict[str, int] | None
    shares: dict[str, float] | None
    fallbacks: int | None
    fallback_rate: float | None
    fallback_failures: int | None
    abstained: int | None


class GroupRate(Record, frozen=True):
    """The gated rate within one group."""

    column: str
    name: str
    tier: str | None
    n: int
    count: int
    violation_rate: float | None
    interval: Interval | None
    over: bool
    """Significantly above α, allowing for the number of groups looked at."""


class TierSensitivity(Record, frozen=True, kw_only=True):
    alpha: float
    violation_rate: float | None
    joint_rate: float | None
    selective_rate: float | None
    miss_rate: float | None
    """The three rates are those of the worst tier with a promise."""
    escalation_rate: float | None
    last_tier_rate: float | None
    success_rate: float | None
    mean_cost: float | None
    cost_change: float | None
    """As a share of the cost at the calibrated α."""


class TierSampleSize(Record, frozen=True):
    n: int
    repeats: int
    violation_rate: Spread | None
    share_above_alpha: float | None
    escalation_rate: Spread | None
    mean_cost: Spread | None


class TierReport(_Report, frozen=True, kw_only=True, tag="cascade-report"):
    """How a cascade's thresholds did on tasks with outcomes."""

    method: Method
    pay: Pay
    risk: Risk
    table: Literal["complete", "log", "separate"]
    """Every tier for every task, a router's log, or separate tasks for each tier."""
    tiers: list[TierResult]
    cascade: Policy
    baseline: Policy
    alternatives: list[Policy]
    groups: list[GroupRate]
    sensitivity: list[TierSensitivity]
    sample_sizes: list[TierSampleSize]


Report: TypeAlias = SetReport | TierReport
