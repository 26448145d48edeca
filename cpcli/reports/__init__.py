"""Views of one result: terminal, JSON, Markdown, HTML and JUnit."""
