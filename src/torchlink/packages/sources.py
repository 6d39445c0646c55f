"""Where an installed distribution came from: an index, or a build on this machine."""

import contextlib
import os
import re
from typing import Any

from torchlink.base.errors import FileError
from torchlink.base.text import without_credentials
from torchlink.formats.files import map_file
from torchlink.formats.folders import is_compiled
from torchlink.packages.distributions import Distribution
from torchlink.packages.python import site_around, text_of

_ISOLATED_BUILDS = ("/pip-build-env-", "/uv/builds-")
"""Where pip and uv put the torch of an isolated build, and delete it afterwards."""


def built_here(package: Distribution) -> bool:
    """Whether pip compiled it, as opposed to fetching a wheel that an index serves."""
    if package.by_conda:
        return False  # its metadata tells of the machine that built it
    if '"dir_info"' in package.read("direct_url.json") or package.info.endswith(".egg-info"):
        return True
    # Some published wheels carry the local platform's tag too. Those pin their torch, or state
    # the variant of it that they serve.
    pinned = any(r.name == "torch" and r.specifier.startswith("==") for r in package.requirements)
    stated = text_of(os.path.join(package.site, package.name.replace("-", "_"), "version.py"))
    variant = any(tag in stated for tag in ("+cu1", "+cpu", "+rocm", "+xpu"))
    local_tag = "-linux_" in package.read("WHEEL")
    return local_tag and not pinned and not variant and not _compiled_elsewhere(package)


def _compiled_elsewhere(package: Distribution) -> bool:
    """torch's headers leave their own path in a file, and that folder is not on this machine."""
    for path in filter(is_compiled, package.files()):
        with contextlib.suppress(FileError):
            data = map_file(path)
            if (end := data.find(b"/torch/include/")) >= 0:
                before = data[max(end - 1000, 0) : end].rpartition(b"\0")[2]
                folder = os.fsdecode(before[max(before.find(b"/"), 0) :])
                return not (os.path.isdir(folder) or any(n in folder for n in _ISOLATED_BUILDS))
    return False


def direct_source(package: Distribution) -> tuple[str, ...] | None:
    """What tells an installer to build it again, if it came from source code by address."""
    if package.info.endswith(".egg-info") and not site_around(package.site):
        return ("--editable", package.project)
    origin = _direct_url(package)
    if not origin or wheel_address(package):
        return None
    try:
        url = origin["url"]
        if commit := origin.get("vcs_info"):
            url = f"{commit['vcs']}+{url}@{commit['commit_id']}"
        if folder := origin.get("subdirectory"):
            url += f"#subdirectory={folder}"
        return ("--editable", url) if origin.get("dir_info", {}).get("editable") else (url,)
    except (KeyError, AttributeError, TypeError):
        return None


def wheel_address(package: Distribution) -> str | None:
    """The wheel that it was installed from, if that was named by its address or path."""
    url = _direct_url(package).get("url", "")
    return url if url.endswith(".whl") else None


def _direct_url(package: Distribution) -> dict[str, Any]:
    """Its `direct_url.json`, without credentials. Empty for a package from an index."""
    if not (text := package.read("direct_url.json")):
        return {}
    import json

    try:
        origin = json.loads(text)
        url = origin["url"]
        # conda's tells of the machine that built it.
        if package.by_conda or not re.match(r"[a-z][\w+]*://", url):
            return {}
    except (ValueError, KeyError, TypeError):
        return {}
    # ssh needs its user, which is not a secret, and a path may have an `@`.
    public = re.match(r"file:|ssh://[\w.-]+@[^@]*$", url)
    return {**origin, "url": url if public else without_credentials(url, "")}


def has_gpu_code(package: Distribution) -> bool:
    """Whether one of its files names a GPU library of torch's, or CUDA's runtime."""
    for path in filter(is_compiled, package.files()):
        with contextlib.suppress(FileError):
            if any(map_file(path).find(name) >= 0 for name in (b"c10_cuda", b"cudart", b"c10_hip")):
                return True
    return False


def stale_build_folder(source: str) -> str | None:
    """A local project's `build`: setuptools compiles nothing that is newer than its source."""
    from urllib.parse import unquote

    folder = os.path.join(unquote(source.removeprefix("file://")), "build")
    return folder if source.startswith("file://") and os.path.isdir(folder) else None
