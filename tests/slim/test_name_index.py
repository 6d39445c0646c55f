"""The index of names finds what a plain search finds."""

import random
import re

from torchlink.slim.name_index import NameIndex

PARTS = ["a", "ab", "abba", "bbbbb", "b?", "a*", "b{0,2}", "a+", "(a|bb)", "(ab)?", "[ab|]", r"\w"]
PARTS += [r"\.", r"\|", "|", "|^", "$", "(?!a)", "."]


def test_any_pattern():
    chance = random.Random(0)
    names = ["".join(chance.choices("aabbb.|", k=chance.randrange(12))) for _ in range(300)]
    index = NameIndex(names)
    for _ in range(2000):
        pattern = chance.choice(["", "^"]) + "".join(chance.choices(PARTS, k=4))
        expected = [number for number, name in enumerate(names) if re.search(pattern, name)]
        assert sorted(index.search(pattern)) == expected, pattern
