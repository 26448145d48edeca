"""`calibrate`: tell the kind of table, let it draft and fit thresholds, and write them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, cast

from msgspec.structs import replace

from cpcli import kinds, limits
from cpcli.formats.codec import encode
from cpcli.formats.thresholds import Weighted
from cpcli.jobs import repairs
from cpcli.jobs.independence import dependence, has_copies
from cpcli.kinds.kind import AnyKind, T
from cpcli.kinds.scoring import Scored
from cpcli.lazy import pl
from cpcli.messages import warn
from cpcli.names import natural
from cpcli.tables.context import Context
from cpcli.tables.execution.runner import Rows
from cpcli.tables.readers.documents import check_json_name
from cpcli.tables.table import Table
from cpcli.tables.writers.atomic import Outputs, check_outputs
from cpcli.weights.quantile import NO_ROWS

K = TypeVar("K", bound=AnyKind)


class Calibration(NamedTuple):
    kind: AnyKind
    rows: Rows[Any]
    scored: Scored


def run(files: Sequence[str], output: str, context: Context) -> AnyKind:
    check_outputs([output], [context.settings.model])
    table = context.open(files)
    check_json_name(output)
    kind = calibrate(kinds.recognise(table, context.settings), table, context)
    with Outputs() as outputs:
        outputs.write(output, encode(kind.thresholds))
    return kind


def calibrate(kind_type: type[K], table: Table, context: Context) -> K:
    return cast(K, calibration(kind_type, table, context).kind)


def calibration(kind_type: type[AnyKind], table: Table, context: Context) -> Calibration:
    settings = context.settings
    reason = f"on {table.name}, whose columns are read as those for {kind_type.noun}"
    kind_type.refuse_foreign(settings, reason)
    repairs.check_flags(settings)
    kind, rows = kind_type.draft(table, context)
    choices, target = kind.thresholds.settings, None
    if choices.unit and (choices.confidence or kind.samples_units):
        choices = replace(choices, one_row_a_unit=True)
        kind = kind.using(replace(kind.thresholds, settings=choices))
    if settings.features:
        kind, rows, target = repairs.weighed(kind, rows, table, context)
    scored = kind.scored(rows)
    kind = kind.using(_for_each_group(kind.thresholds, scored))
    kind = kind.using(kind.fit(scored))
    repairs.report_overlap(kind, len(scored.used), target)
    if found := dependence(kind, table, scored.repeats):
        warn(f"{found.problem} {found.remedy}")
        if has_copies(scored.repeats):
            kind = kind.using(
                kind.thresholds.voided("Some calibration rows were copies of others.")
            )
    kind.warn_if_void()
    thresholds = replace(kind.thresholds, guarantee=kind.guarantee, sketch=scored.sketch)
    return Calibration(kind.using(thresholds), rows, scored)


def _for_each_group(draft: T, scored: Scored) -> T:
    entries, rule = draft.thresholds, draft.rule
    if draft.group_columns:
        groups = scored.rows["group"].unique().cast(pl.String)
        limits.check_count(len(groups), limits.GROUPS, "groups", "Give --by a coarser column.")
        entries = [
            replace(
                entry,
                group=group,
                name=f"{entry.name} / {group}" if entry.tier or entries[1:] else group,
            )
            for group in sorted(groups, key=natural)
            for entry in entries
        ]
    if isinstance(rule, Weighted):
        rule = replace(rule, tails=[NO_ROWS] * len(entries), effective_n=[0.0] * len(entries))
    return replace(draft, thresholds=entries, rule=rule, fingerprint=scored.fingerprint)
