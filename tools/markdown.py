"""Markdown that several generated pages need."""


def table(*rows: tuple[str, ...]) -> str:
    """A table whose first row is its heading."""
    cells = ([cell.replace("|", r"\|") for cell in row] for row in rows)
    head, *body = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([head, "|---" * len(rows[0]) + "|", *body])
