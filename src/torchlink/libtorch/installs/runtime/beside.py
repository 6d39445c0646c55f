"""Libraries that pick, while they run, among the files beside them.

Which one they open depends on the CPU, the GPU or a setting, so the lack of one proves no fault.
But a copy that is to run on any machine needs them all.
"""

import os
import re

from torchlink.formats.binary import Binary
from torchlink.libtorch import names
from torchlink.packages.python import names_in

_STEMS = {
    "mkl_core": r"mkl_(def|mc\d?|avx\w*|vml_\w+)",
    "mkl_rt": r"mkl_(core|(intel|gf)_i?lp64|(intel|gnu)_thread|sequential)|iomp5(md)?",
    "cudnn": r"cudnn_\w+",
    "torch_cuda": r"nvrtc",
    "torch_hip": r"caffe2_nvrtc",
    "nvrtc": r"nvrtc-builtins",
    "nvshmem_host": r"nvshmem_(bootstrap_uid|transport_ibrc)",
    "onnxruntime": r"onnxruntime_providers_shared",
}
_SHARED = re.compile(r"\.(so(\.\d+){0,2}|dll|dylib)$")
"""The name by which a library is opened. One with three numbers is the file behind that name."""


def companions(binary: Binary) -> list[str]:
    """Their names, in the library's own folder."""
    pattern = _STEMS.get(names.stem(binary.soname or binary.path))
    folder = os.path.dirname(binary.path)
    found = (n for n in names_in(folder) if pattern and re.fullmatch(pattern, names.stem(n)))
    shared = [name for name in found if _SHARED.search(name) and ".alt." not in name]
    # `libx.so` beside `libx.so.3` is for the linker.
    return [name for name in shared if not any(other.startswith(f"{name}.") for other in shared)]
