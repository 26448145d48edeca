"""What each command does: it opens tables, calls the arithmetic and writes outputs."""
