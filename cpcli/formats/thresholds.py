"""The thresholds file: everything that later commands need to apply a calibration."""

import math
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, field

from cpcli.choices import Loss, Method, Pay, Precision, ScoreName, Values
from cpcli.formats.codec import Record, require
from cpcli.formats.model import Classifier, Feature

OpenShare = Annotated[float, Meta(gt=0, lt=1)]
Count = Annotated[int, Meta(ge=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]


class Entry(Record, frozen=True, kw_only=True):
    """One threshold. Null is the safe extreme: always include the class, never keep the task."""

    tier: str | None = None
    class_: str | None = field(name="class", default=None)
    group: str | None = None
    name: str
    threshold: float | None
    n: Count
    """The calibration rows behind the threshold."""
    cluster: Count | None = None
    failures: Count | None = None
    kept: Count | None = None
    note: str | None = None
    """Why a tier keeps nothing, and what would change that."""

    @property
    def limit(self) -> float:
        return math.inf if self.threshold is None else self.threshold


def stored(limit: float) -> float | None:
    return None if limit == math.inf else float(limit)


class Fingerprint(Record, frozen=True):
    rows: Count
    hash: str


class Plain(Record, frozen=True, tag="plain"):
    """Compare with the thresholds as they stand."""


class Tail(Record, frozen=True):
    """The highest calibration scores, descending, with the weight above each."""

    scores: list[float]
    weight_above: list[NonNegative]
    total: NonNegative
    unit: Positive

    def __post_init__(self) -> None:
        require(len(self.scores) == len(self.weight_above), "scores and weights differ in number")
        require(self.scores == sorted(self.scores, reverse=True), "scores are out of order")
        require(self.weight_above == sorted(self.weight_above), "weights are out of order")


class WeightModel(Record, frozen=True):
    """Tells target rows from calibration rows. A row's weight is its odds of being a target row."""

    features: list[Feature]
    classifier: Classifier


class Weighted(Record, frozen=True, tag="weighted"):
    """Each row's threshold depends on its own weight. Those listed are for the mean weight."""

    column: str | None
    model: WeightModel | None
    tails: list[Tail]
    """One for each threshold."""
    effective_n: list[NonNegative]

    def __post_init__(self) -> None:
        require((self.column is None) != (self.model is None), "it needs a column or a model")


class LabelShift(Record, frozen=True, tag="label-shift"):
    """Compare with the thresholds as they stand: each class's weight is already in them."""

    target_shares: list[NonNegative]
    class_weights: list[NonNegative]
    effective_n: NonNegative


class Adaptive(Record, frozen=True, tag="adaptive"):
    """Compare with the thresholds as they stand, until the monitor writes the next ones."""

    origin: str
    """The digest of the calibrated thresholds that these descend from."""
    updates: Count
    levels: list[OpenShare]
    """The α at which each threshold was taken from the calibration scores."""


Rule: TypeAlias = Plain | Weighted | LabelShift | Adaptive


class Score(Record, frozen=True):
    name: ScoreName = "lac"
    randomize: bool = False
    temperature: Positive = 1.0
    penalty: NonNegative = 0.0
    """RAPS's penalty, or SAPS's weight, for each rank."""
    free_ranks: Count = 0


class SetSettings(Record, frozen=True, kw_only=True):
    score: Score
    by: str | None
    """`label`, or the column of groups."""
    clustered: bool
    confidence: OpenShare | None
    seed: int
    precision: Precision
    set_aside: Count
    """Rows that tuned something, and that the thresholds therefore do not use."""


class ClassColumns(Record, frozen=True, kw_only=True):
    """Where a class table keeps what."""

    id: str | None
    label: str | None
    layout: Literal["columns", "list", "positive", "top"]
    probs: Annotated[list[str], Meta(min_length=1)]
    order: list[str]
    """The classes of the columns or list items; for one score, the negative class first."""
    positions: dict[str, str]
    """The class that a label stands for, where labels are positions."""
    values: Values
    member: str | None
    members: list[str]
    predicted: str | None
    positive: str | None
    ignored: list[str]
    """Columns that look like further classes, and that `--probs` left out."""


class TierSettings(Record, frozen=True, kw_only=True):
    method: Method
    loss: Loss
    by: str | None
    confidence: OpenShare | None
    costs: list[NonNegative] | None
    """As given, or the means of the cost columns."""
    costs_given: bool
    pay: Pay
    abstain: bool
    model: str | None
    """The identity of the success model that P(success) must come from."""
    seed: int
    precision: Precision


class TierColumns(Record, frozen=True, kw_only=True):
    """Where a tier table keeps what: a column for each tier if wide, one for all if long."""

    id: str | None
    tier: str | None
    """Null in a wide table."""
    p: list[str | None]
    outcome: list[str | None]
    cost: list[str | None]
    ignored: list[str]
    """Tiers of the table that `--tiers` left out."""


class _Thresholds(Record, frozen=True, kw_only=True, tag_field="kind"):
    format_version: Literal[1]
    alpha: OpenShare
    guarantee: str
    rule: Rule
    thresholds: Annotated[list[Entry], Meta(min_length=1)]
    tool_version: str
    fingerprint: Fingerprint

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(e.group for e in self.thresholds if e.group is not None))

    def _check_keys(self, expected: list[tuple[str | None, str | None, str | None]]) -> None:
        found = [(entry.tier, entry.class_, entry.group) for entry in self.thresholds]
        require(found == expected, "the thresholds do not match the classes, tiers or groups")
        if isinstance(self.rule, Weighted):
            sizes = {len(self.rule.tails), len(self.rule.effective_n)}
            require(sizes == {len(found)}, "the rule does not match the thresholds")
        if isinstance(self.rule, Adaptive):
            require(len(self.rule.levels) == len(found), "the rule does not match the thresholds")


class SetThresholds(_Thresholds, frozen=True, kw_only=True, tag="sets"):
    """A class is in a row's set when its score is at most the threshold."""

    classes: Annotated[list[str], Meta(min_length=2)]
    columns: ClassColumns
    settings: SetSettings

    @property
    def per_class(self) -> bool:
        settings = self.settings
        return settings.by == "label" or settings.clustered or isinstance(self.rule, LabelShift)

    @property
    def group_column(self) -> str | None:
        return None if self.settings.by == "label" else self.settings.by

    def __post_init__(self) -> None:
        require(len(set(self.classes)) == len(self.classes), "a class is listed twice")
        require(sorted(self.columns.order) == sorted(self.classes), "columns and classes differ")
        require(set(self.columns.positions.values()) <= set(self.classes), "unknown positions")
        width = len(self.classes) if self.columns.layout == "columns" else 1
        require(len(self.columns.probs) == width, "columns and classes differ")
        if self.per_class:
            self._check_keys([(None, name, None) for name in self.classes])
        elif self.group_column:
            self._check_keys([(None, None, group) for group in self.groups])
        else:
            self._check_keys([(None, None, None)])
        clustered = {entry.cluster is not None for entry in self.thresholds}
        require(clustered == {self.settings.clustered}, "the clusters do not match the settings")


class TierThresholds(_Thresholds, frozen=True, kw_only=True, tag="cascade"):
    """A tier keeps a task when its P(success) is at least the threshold."""

    tiers: Annotated[list[str], Meta(min_length=1)]
    columns: TierColumns
    settings: TierSettings

    @property
    def group_column(self) -> str | None:
        return self.settings.by

    @property
    def promised(self) -> int:
        return promised_tiers(len(self.tiers), self.settings.abstain)

    def __post_init__(self) -> None:
        require(len(set(self.tiers)) == len(self.tiers), "a tier is listed twice")
        groups: list[str | None] = [*self.groups] if self.settings.by else [None]
        self._check_keys([(tier, None, group) for group in groups for tier in self.tiers])
        require(all(entry.limit >= 0 for entry in self.thresholds), "a threshold is negative")
        costs = self.settings.costs
        require(costs is None or len(costs) == len(self.tiers), "costs and tiers differ")
        require(not isinstance(self.rule, LabelShift), "label shift does not apply to tiers")


def promised_tiers(count: int, abstain: bool) -> int:
    """How many tiers, from the first, the guarantee covers. The last takes what is left."""
    return count if abstain or count == 1 else count - 1


Thresholds: TypeAlias = SetThresholds | TierThresholds
