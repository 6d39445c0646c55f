"""Errors that have none of the causes, and what is worth saying of each."""

from torchlink.diagnose.cause import Context, Message, Symptom, reads
from torchlink.logs.wordings.any_language import DLERROR, SEGMENT, WORDS

NOT_LINKING = "is not a link or load error"
LOOK_ALIKES = ("memory", "tensors", "model-file", "driver", "no-kernel")
"""A text that has one of these is understood, and is not read again for pieces of messages."""


def _remark(kind: str, text: str, *wordings: str) -> Message:
    return Message(kind, lambda context, said: f"{text}; {said.note}", wordings)


@reads(
    "compiler",
    r"Your compiler \(<name:path>[^\n]{0,40}\) is not compatible with the compiler Pytorch was",
)
def _other_compiler(context: Context, said: Symptom) -> str:
    """torch prints this warning for harmless wrappers too, such as ccache or `c++`."""
    return f"torch warns of the compiler `{said.name}`; that matters only if it uses another C++ library"


REMARKS = (
    _remark(
        "memory",
        f"the machine ran out of memory, which {NOT_LINKING}",
        r"out of memory(?!Error(?!:))",
        r"DefaultCPUAllocator: (?:can't allocate|not enough) memory",
        r"paging file is too small",
        r"failed to map segment from shared object",
        rf"{DLERROR}{WORDS}{SEGMENT}",
        r"Killed signal terminated program",
    ),
    _remark(
        "tensors",
        f"the tensors' shapes, types or devices disagree, which {NOT_LINKING}",
        r"shapes cannot be multiplied",
        r"The size of tensor \w \(\d{1,20}\) must match",
        r"is invalid for input of size",
        r"size mismatch",
        r"Given groups=\d{1,9}, weight of size",
        r"Expected all tensors to be on the same device",
        r"and weight type \([\w.]{1,60}\) should be the same",
        r"expected scalar type \w{1,20} but found",
        r"device-side assert triggered",
    ),
    _remark(
        "model-file",
        f"the model file is missing, damaged or not TorchScript, which {NOT_LINKING}",
        r"PytorchStreamReader failed",
        r"file not found: [\w./-]{0,200}constants\.pkl",
        r"open file failed(?: because of errno|, file path)",
        r"istream reader failed",
        r"Error while opening file: no such file",
        r"Unknown pickler class",
    ),
    _remark(
        "driver",
        f"torch loaded, and finds no GPU or driver that suits it, which {NOT_LINKING}",
        r"Found no NVIDIA driver",
        r"No CUDA GPUs are available",
        r"Attempting to deserialize object on a CUDA device",
    ),
)
