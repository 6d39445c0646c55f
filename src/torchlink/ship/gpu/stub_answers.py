"""What the stub library answers that takes the place of one of NVIDIA's.

torch links most of them, so it would not load without a file of each name. Only the names that the
original exports are read from it.
"""

from collections.abc import Sequence

from torchlink.edit.stub_code import Answer
from torchlink.libtorch import names

_NO_DEVICE, _CUPTI_NOT_INITIALIZED = 100, 15
_ERROR_TEXTS = ("cudnnGetErrorString", "cusparseGetErrorString", "cublasGetStatusString")
_WITHOUT_CUDNN = (
    "; torch uses its own kernels after `torch.backends.cudnn.enabled = False` and "
    "`torch.backends.cuda.enable_cudnn_sdp(False)`"
)


def message(name: str, why: str) -> str:
    """What a call into the stub of this library says."""
    advice = _WITHOUT_CUDNN if names.stem(name) == "cudnn" and "--without" in why else ""
    return f"torchlink: {name} was left out of this copy {why}{advice}"


def answers_of(stem: str, version: Sequence[int]) -> tuple[dict[str, Answer], Answer | None]:
    """The functions that torch calls without using the library, and what others do. None fails."""
    major, minor, patch = (min(number, 999) for number in (*version, 0, 0, 0)[:3])
    error_texts = dict.fromkeys(_ERROR_TEXTS, Answer(None))
    packed = major * (1000 if stem == "cudnn" and major < 9 else 10000) + minor * 100 + patch
    if stem == "cudart":
        return {
            "cudaGetDeviceCount": Answer(_NO_DEVICE, stores=0),
            "cudaDriverGetVersion": Answer(stores=0),
            "cudaRuntimeGetVersion": Answer(stores=major * 1000 + minor * 10),
            "cudaGetErrorString": Answer(None),
            "cudaGetErrorName": Answer(None),
        }, Answer(_NO_DEVICE)
    if stem == "cupti":
        texts = ("cuptiGetResultString", "cuptiGetErrorMessage")
        return dict.fromkeys(texts, Answer(stores_message=True)), Answer(_CUPTI_NOT_INITIALIZED)
    if stem.startswith(("nvtoolsext", "nvtx")):
        return {}, Answer()
    if stem == "cusparse":
        # MAGMA gives each of its queues a handle, also for dense `solve`, `inv` and `det`.
        handles = ("cusparseCreate", "cusparseSetStream", "cusparseDestroy")
        return error_texts | dict.fromkeys(handles, Answer()), None
    return error_texts | {
        "cudnnGetVersion": Answer(packed),
        "cudnnGetProperty": Answer(choices=(major, minor, patch)),
        "cudnnGetCudartVersion": Answer(),
        "cublasLtGetVersion": Answer(packed),
        "ncclGetVersion": Answer(stores=packed),
    }, None
