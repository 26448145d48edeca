"""The success model's file, and the boosted classifiers inside it."""

from typing import Annotated, Literal

from msgspec import Meta

from cpcli.formats.codec import Record, digest, require

Share = Annotated[float, Meta(ge=0, le=1)]


class Feature(Record, frozen=True):
    name: str
    categories: list[str] | None
    """Null for a number. Any other category is read as missing."""


class Classifier(Record, frozen=True):
    """Boosted trees, and the increasing map from their output to a probability."""

    booster: str
    """XGBoost's own JSON, as text."""
    raw: list[Share]
    calibrated: list[Share]
    digest: str

    def __post_init__(self) -> None:
        # XGBoost trusts the trees that it loads, so damage has to be caught here.
        intact = self.digest == digest([self.booster, self.raw, self.calibrated])
        require(intact, "the classifier does not match its digest")


class Quality(Record, frozen=True):
    """Measured on out-of-fold predictions."""

    n: int
    base_rate: float
    auroc: float | None
    brier: float
    base_brier: float
    calibration_error: float
    beats_base_rate: bool


class TierModel(Record, frozen=True):
    name: str
    classifier: Classifier
    quality: Quality


class SuccessModel(Record, frozen=True, tag="success-model", tag_field="kind"):
    """P(success) for each tier, from a task's features."""

    format_version: Literal[1]
    tool_version: str
    seed: int
    features: Annotated[list[Feature], Meta(min_length=1)]
    tiers: Annotated[list[TierModel], Meta(min_length=1)]
    training_rows: int
    training_sample: list[Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]]
    """The smallest hashes of the training rows, by which they are recognised later."""

    @property
    def identity(self) -> str:
        return digest([self.features, [(tier.name, tier.classifier.digest) for tier in self.tiers]])
