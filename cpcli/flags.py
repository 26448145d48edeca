"""Groups of flags as plain data. The command line fills them in, and so does the Python API."""

from dataclasses import dataclass, field, fields
from typing import Any

from cpcli.choices import GateName, Loss, Method, Pay, RiskChoice, ScoreChoice, Values
from cpcli.messages import InputError, warn


def flag(metavar: str | None, text: str, default: object = None) -> Any:
    return field(default=default, metadata={"metavar": metavar, "help": text})


def switch(text: str) -> Any:
    return flag(None, text, default=False)


def spelled(name: str) -> str:
    return "--" + name.replace("_", "-")


def given(group: Any, *names: str) -> list[str]:
    """The flags of a group that the user set, among `names` if there are any."""
    values = {f.name: getattr(group, f.name) for f in fields(group) if f.name in names or not names}
    return [
        spelled(name) for name, value in values.items() if value is not None and value is not False
    ]


def refuse(flags: list[str], reason: str) -> None:
    if flags:
        raise InputError(f"{' and '.join(flags)} cannot be used {reason}.")


def disregard(flags: list[str], reason: str) -> None:
    """For flags that every command accepts, so that a Makefile can pass the same ones to all."""
    if flags:
        warn(f"{' and '.join(flags)} {'has' if len(flags) == 1 else 'have'} no effect {reason}.")


@dataclass(frozen=True)
class Reading:
    """Input"""

    id: str | None = flag("COL", "The column that identifies a row. Default: id.")
    label: str | None = flag("COL", "The column of true classes. Default: label.")
    probs: str | None = flag("COL,GLOB", "The probability columns. Default: p_*.")
    labels_file: str | None = flag("FILE", "Join labels or outcomes from this file, on id.")
    classes: str | None = flag("A,B", "Name the classes, in the order of a list or of positions.")
    positive: str | None = flag("CLASS", "The class that a single score is the probability of.")
    predicted: str | None = flag("COL", "A single score is the confidence in this column's class.")
    separator: str | None = flag("CHAR", "The field separator of text files. Default: detected.")
    encoding: str | None = flag("NAME", "The encoding of text files. Default: utf-8.")


@dataclass(frozen=True)
class Running:
    """Running"""

    seed: int | None = flag("N", "The seed of all random draws. Default: 0, or the calibration's.")
    scheduler: str | None = flag("ADDRESS|local", "Work through the files on a Dask cluster.")
    raw_text: bool = switch("In CSV output, leave text such as =1+1 as it is.")
    quiet: bool = switch("Print only results, warnings and errors.")


@dataclass(frozen=True)
class Uncertainty:
    """Logits and ensembles"""

    values: Values | None = flag(None, "What the class columns hold. Default: probabilities.")
    member: str | None = flag("COL", "Average the rows of each id over the members in this column.")
    ensemble: bool = switch("Each file is one member; average them by id.")


@dataclass(frozen=True)
class Promise:
    """Guarantee"""

    alpha: float | None = flag("A", "The error rate. Default: 0.1 for classes, 0.05 for tiers.")
    by: str | None = flag("label|COL", "Keep the promise within each class or group.")
    confidence: float | None = flag("C", "Keep the promise for this share of calibration sets.")


@dataclass(frozen=True)
class SetMethod:
    """Prediction sets"""

    score: ScoreChoice | None = flag(None, "How classes are scored. Default: lac, which is 1 − p.")
    no_randomize: bool = switch("Use no random draws in aps, raps, saps and topk.")
    clustered: bool = switch("Calibrate clusters of similar classes apart.")
    temperature: float | None = flag("T", "Raise probabilities to the power 1/T before scoring.")
    penalty: float | None = flag("X", "The penalty for each rank in raps or saps. Default: tuned.")
    free_ranks: int | None = flag("K", "The ranks that raps leaves without penalty.")


@dataclass(frozen=True)
class TierMethod:
    """Cascades"""

    tiers: str | None = flag("A,B,C", "The tiers, cheapest first. Default: the table's order.")
    method: Method | None = flag(None, "Which rate to bound. Default: failed-only.")
    loss: Loss | None = flag(None, "What --method cascade counts. Default: failure.")
    costs: str | None = flag("A=0.18,B=0.88", "Each tier's cost. Default: the cost_ columns.")
    pay: Pay | None = flag(None, "Pay for the chosen tier (default), or for each one visited.")
    abstain: bool = switch("Hand tasks that no tier keeps to a person.")
    model: str | None = flag("FILE", "Take P(success) from this model, made by `cp fit`.")


@dataclass(frozen=True)
class Shift:
    """Distribution shift"""

    weights: str | None = flag("COL", "Each row's likelihood ratio, target over calibration.")
    target: str | None = flag("FILE", "Unlabelled rows like those to come.")
    features: str | None = flag("COL,GLOB", "Estimate weights for --target from these columns.")
    label_shift: bool = switch("Estimate the class shares of --target, and reweight.")


@dataclass(frozen=True)
class Applying:
    """Applying the thresholds"""

    weights: str | None = flag("COL", "Each row's weight, for thresholds calibrated with weights.")


@dataclass(frozen=True)
class SetOptions:
    """Prediction sets"""

    non_empty: bool = switch("Put the top class into sets that would be empty.")


@dataclass(frozen=True)
class TierOptions:
    """Cascades"""

    model: str | None = flag("FILE", "The success model that the thresholds were calibrated with.")
    abstain: bool = switch("Hand tasks that no tier keeps to a person.")


@dataclass(frozen=True)
class Reference:
    """Calibration data"""

    calibration: str | None = flag("FILE", "The table that the thresholds were calibrated on.")
    calibration_labels: str | None = flag("FILE", "The --labels-file of that table.")


@dataclass(frozen=True)
class Gating:
    """Gate"""

    gate: GateName | None = flag(None, "Exit 1 if the violation rate fails this test.")
    alpha: float | None = flag("A", "The limit to gate on. Default: the calibrated one.")
    gate_each: bool = switch("Also gate every class and --by group.")
    risk: RiskChoice | None = flag(None, "The tier rate to gate. Default: the method's promise.")
    max_set_size: float | None = flag("N", "Exit 1 if the mean set has more classes.")
    max_cost: float | None = flag("X", "Exit 1 if the mean task costs more.")
    unit: str | None = flag("COL", "Allow for dependent rows, such as those of one patient.")


@dataclass(frozen=True)
class Analysis:
    """Analysis"""

    by: list[str] | None = flag("COL", "Also report each group of this column. Repeatable.")
    alphas: str | None = flag("0.01,0.05", "Recalibrate at these levels. Needs --calibration.")
    sizes: str | None = flag("100,500", "Resample this many rows of --calibration.")
    repeats: int | None = flag("N", "Resamples for each of --sizes. Default: 50.")
    baseline: float | None = flag("P", "The fixed cut-off to compare tiers with. Default: 0.65.")
    costs: str | None = flag("A=0.18,B=0.88", "Each tier's cost. Default: the calibration's.")


@dataclass(frozen=True)
class Monitoring:
    """Monitoring"""

    unit: str | None = flag("COL", "Test only the first row of each unit, such as a patient.")
    model: str | None = flag("FILE", "The success model that the thresholds were calibrated with.")
    adapt: str | None = flag("NEW.json", "Write thresholds that follow the stream.")
    step: float | None = flag("S", "The largest step that one batch takes. Default: 0.7.")
    false_alarms: float | None = flag("P", "The chance of a false alarm, ever. Default: 0.01.")
    reset: bool = switch("Clear the alarm and the evidence, and start again from this batch.")
