"""The JSON files that the tool writes, as types that check themselves."""
