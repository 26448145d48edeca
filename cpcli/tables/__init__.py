"""The one reader and the one writer: formats, column layouts, validation, atomic outputs."""
