"""`calibrate`: tell the kind of table, calibrate, and write the thresholds."""

from collections.abc import Sequence

from cpcli.flags import Promise, SetMethod, Shift, TierMethod, given, refuse
from cpcli.formats.codec import encode
from cpcli.formats.thresholds import Thresholds
from cpcli.jobs.calibrate_sets import calibrate_sets
from cpcli.jobs.calibrate_tiers import calibrate_tiers
from cpcli.jobs.context import Context
from cpcli.tables.atomic import Outputs, check_outputs
from cpcli.tables.documents import check_json_name
from cpcli.tables.tier_layout import is_tier_table


def run(
    files: Sequence[str],
    output: str,
    context: Context,
    asked: Promise,
    sets: SetMethod,
    tiers: TierMethod,
    shift: Shift,
) -> Thresholds:
    check_outputs([output], [tiers.model])
    table = context.open(files)
    check_json_name(output)
    thresholds: Thresholds
    if tiers.model or tiers.tiers or is_tier_table(table):
        refuse(given(sets) + given(context.uncertainty), "on a table of tiers")
        thresholds = calibrate_tiers(table, context, asked, tiers, shift)
    else:
        refuse(given(tiers), f"on {table.name}, which has no success_<tier> or outcome columns")
        thresholds = calibrate_sets(table, context, asked, sets, shift)
    with Outputs() as outputs:
        outputs.write(output, encode(thresholds))
    return thresholds
