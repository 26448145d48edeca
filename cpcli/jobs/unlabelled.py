"""Whether the rows that have labels or outcomes are a random share of all."""

from __future__ import annotations

from typing import Protocol, runtime_checkable

import numpy as np

from cpcli.formats.report import Finding
from cpcli.kinds.common.batch import KeyedBatch
from cpcli.kinds.protocol import AnyFitted
from cpcli.kinds.reading import read_new_rows
from cpcli.lazy import pl
from cpcli.messages import counted, muted, note
from cpcli.monitor.protocol import monitored
from cpcli.stats.selection import BEYOND_NOISE, Selection, separation, value_sums
from cpcli.tables.context import Context
from cpcli.tables.table import Table

_FEW = 0.05
"""So small a share of the rows moves no rate by more than that share, however it was chosen."""


@runtime_checkable
class ChecksOutcomes(Protocol):
    def check_outcomes(self, table: Table, context: Context) -> Selection | None:
        """A `Fitted`'s own checks of where its table's outcomes came from."""


def selections(fitted: AnyFitted, table: Table, context: Context) -> list[Selection]:
    found = [_check_skipped(fitted, table, context)]
    if isinstance(fitted, ChecksOutcomes):
        found.append(fitted.check_outcomes(table, context))
    return list(filter(None, found))


def _check_skipped(fitted: AnyFitted, table: Table, context: Context) -> Selection | None:
    """Count the rows that are left out, and compare their predictions with those of the rest."""
    if not context.settings.skip_unlabelled:
        return None
    outputs_of, lookup = monitored(fitted).model_outputs, fitted.lookup

    def sums(batch: KeyedBatch) -> pl.DataFrame:
        keys = {"cell": lookup.strata(batch), "unit": batch.unit_keys}
        keys["chosen"] = np.broadcast_to(batch.is_labelled(), batch.size)
        rows = pl.DataFrame({name: key for name, key in keys.items() if key is not None})
        return pl.concat(
            value_sums(rows.with_columns(value=pl.Series(values), output=pl.lit(name)))
            for name, values in outputs_of(batch).items()
        )

    with muted():  # the table was read before, and the monitor's warnings do not apply
        every_row = read_new_rows(fitted, table, context, "monitor", blank_labels=True)
    frame = pl.concat(every_row.map(sums))
    first = frame.filter(output=frame["output"][0])
    total, skipped = int(first["rows"].sum()), int(first.filter(chosen=False)["rows"].sum())
    if not skipped:
        return None
    note(f"Left out {skipped:,} of {counted(total, 'row')}, which have no label or outcome.")
    for (name,), of_output in frame.partition_by("output", as_dict=True).items():
        if abs(separation(of_output)) > BEYOND_NOISE:
            problem = (
                f"The rows that have labels or outcomes differ from the other {skipped:,} in "
                f"their {name}, so they are not a random share of all."
            )
            remedy = "Label a random share of the rows, whatever was predicted for them."
            return Selection(Finding(problem, remedy), skipped > _FEW * total)
    return None
