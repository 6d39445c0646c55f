"""The length of each instruction in some code.

As a script, it reads code from one file and writes the lengths to another. It imports nothing of
torchlink, and so starts at once.
"""

import sys

from iced_x86 import Decoder


def lengths_of(code: bytes) -> bytes:
    """A byte for each valid instruction."""
    # An instruction is false if it is invalid. libtorch has 40 million, so no loop is written out.
    return bytes(map(len, filter(None, Decoder(64, code))))


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as source, open(sys.argv[2], "wb") as output:
        output.write(lengths_of(source.read()))
