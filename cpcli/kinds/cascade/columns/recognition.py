"""Telling a table of tiers by its header."""

from cpcli.names import Names
from cpcli.settings import Settings
from cpcli.tables.table import Table

LONG_P = ("psuccess", "p_success")


def prefixed(table: Table, prefix: str) -> dict[str, str]:
    """Tier names, and their columns."""
    spellings = (prefix, prefix.replace("_", " "))
    starts = (c for c in table.columns if c.casefold().startswith(spellings) and c[len(prefix) :])
    return {column[len(prefix) :]: column for column in starts}


def has_tiers(table: Table, flags: Settings) -> bool:
    if flags.model or flags.tiers or (table.find("tier") and table.find(*LONG_P)):
        return True
    outcomes = prefixed(table, "success_")
    paired = Names(prefixed(table, "p_")).find_all(outcomes)
    return bool(paired) or (not table.find("label") and len(outcomes) > 1)
