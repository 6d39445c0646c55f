"""A compiled `.pt2`, unpacked: the C++ that AOTInductor generated, and the weights."""

import json
import os
import re
import struct
from pathlib import Path
from typing import NamedTuple

from torchlink.base.errors import FileError
from torchlink.formats.elf.reader import Elf
from torchlink.formats.files import map_file
from torchlink.libtorch.models import pt2
from torchlink.libtorch.models.container import Container, open_container
from torchlink.libtorch.models.structure import Node, read_structure

EXPORT_INSTEAD = "pack the file from `torch.export.save` instead"
_SHF_WRITE = 1
_MAGIC_SIZE = 8
"""Weights that are appended to the library are followed by a number that checks them."""


class Weights(NamedTuple):
    """Where they lie in a file."""

    path: str
    offset: int
    size: int
    is_written: bool = False
    """Whether the model changes them as it runs: it has state."""


class Generated(NamedTuple):
    """One compiled model."""

    wrapper: str
    """The source that calls the kernels and libtorch's operators, one after another."""
    kernels: str
    """The source of the kernels that were written for this model."""
    proxy_calls: bytes
    """The JSON that describes the calls which go through the proxy executor; empty for none."""
    weights: Weights

    @property
    def kernel_options(self) -> list[str]:
        """The words of the command with which torch compiled the kernels."""
        return _options(self.kernels)

    @property
    def constant_sizes(self) -> list[int]:
        """Those of the tensors in the weights, in bytes. They lie there one after another."""
        stored = r"\.data_size = (\d+);\s+constants_info_\[\d+\]\.from_folded = false;"
        return [*map(int, re.findall(stored, self.wrapper))]

    def structure(self, which: str) -> Node:
        """That of `in` or of `out`."""
        found = re.search(rf'^\s*{which}_spec_ = R"\((.*)\)";$', self.wrapper, re.MULTILINE)
        return read_structure(found[1]) if found and found[1] else Node()


def unpack(path: str, shown: str, folder: str) -> Generated:
    """Read the package at `path`, which messages call `shown`. Its weights go below `folder`."""
    with open_container(path) as container:
        records = pt2.compiled(container)
        if len({name.rpartition("/")[0] for name in records}) > 1:
            raise FileError(shown, "holds several models; save each in a file of its own")
        _refuse_other_device(container, records, shown)

        def ending(suffix: str) -> list[str]:
            return [name for name in records if name.endswith(suffix)][:1]

        sources = [*ending("wrapper.cpp"), *ending("kernel.cpp")]
        if len(sources) < 2 or not ending(".so"):
            reason = "lacks a library with its two sources, as torch 2.8 and later write them"
            raise FileError(shown, f"{reason}; {EXPORT_INSTEAD}")
        wrapper, kernels = (data.decode(errors="replace") for data in container.read_all(sources))
        calls = b"".join(container.read_all(ending("wrapper.json")))
        library, *blob = container.extract([*ending(".so"), *ending("weights.blob")], folder)
    if blob:
        weights = Weights(blob[0], 0, os.path.getsize(blob[0]))
    elif re.search(r"std::move\(cubin_dir\),\s*false\)", wrapper):
        raise FileError(shown, f"was compiled without its weights; {EXPORT_INSTEAD}")
    else:
        weights = _weights_in(library, "USE_MMAP_SELF" in _options(wrapper), shown)
    has_calls = calls and json.loads(calls)["nodes"]
    model = Generated(wrapper, kernels, calls if has_calls else b"", weights)
    if sum(model.constant_sizes) > weights.size or weights.offset < 0:
        raise FileError(shown, "truncated or damaged model file")
    return model


def _refuse_other_device(container: Container, records: list[str], shown: str) -> None:
    wanted = {"AOTI_DEVICE_KEY": "cpu", "AOTI_PLATFORM": "linux", "AOTI_MACHINE": "x86_64"}
    for text in container.read_all([name for name in records if name.endswith("_metadata.json")]):
        recorded = json.loads(text)
        for key, value in wanted.items():
            if recorded.get(key, value) != value:
                reason = f"was compiled for {recorded[key]}, not for the CPU on x86-64 Linux"
                raise FileError(shown, f"{reason}; {EXPORT_INSTEAD}")


def _options(source: str) -> list[str]:
    found = re.search(r"^// Compile cmd\n// (.*)$", source, re.MULTILINE)
    return found[1].split() if found else []


def _weights_in(library: str, is_appended: bool, shown: str) -> Weights:
    binary = Elf(library, map_file(library))
    start, end = (binary.address_of(f"_binary_constants_bin_{edge}") for edge in ("start", "end"))
    if start is None or end is None:
        raise FileError(shown, f"has no weights where AOTInductor puts them; {EXPORT_INSTEAD}")
    if start == end:
        return Weights(library, 0, 0)
    offset = binary.offset(start)
    if is_appended:
        (size,) = struct.unpack("<Q", binary.table(offset, 8))
        return Weights(library, Path(library).stat().st_size - size, size - _MAGIC_SIZE)
    home = next(s for s in binary.sections() if s.address <= start < s.address + s.size)
    return Weights(library, offset, end - start, bool(home.flags & _SHF_WRITE))
