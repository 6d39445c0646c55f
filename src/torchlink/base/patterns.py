"""Taking a regular expression apart, to find the plain text that its matches must hold."""

import re

_TOKEN = r"(?s)\\.|\[(?:\\.|[^]])*\]|\{[\d,]*\}|."


def alternatives(pattern: str) -> list[list[str]]:
    """Those outside any group, each as its elements: characters, escapes, sets, groups, counts."""
    found: list[list[str]] = [[]]
    depth = 0
    for token in re.findall(_TOKEN, pattern):
        if depth:
            found[-1][-1] += token
        elif token == "|":
            found.append([])
        else:
            found[-1].append(token)
        depth += (token == "(") - (token == ")")
    return found
