"""What a log tells of its Python environment: where it is, what it holds, and for which GPU."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from torchlink.base.text import numbers
from torchlink.libtorch.tables import nvidia_gpus
from torchlink.logs.phrases import shows
from torchlink.packages.requirements import canonical


class PythonSetup(NamedTuple):
    """Empty where the log does not say."""

    by_uv: bool = False
    project_tool: Literal["uv", "poetry"] | None = None
    """The tool that keeps the environment equal to a lock file, and so undoes a `pip install`."""
    site: str | None = None
    """The last `site-packages` that it names, an installer's temporary ones aside."""
    versions: Mapping[str, str] = {}
    """Of the packages that it lists, by their canonical names."""
    conda_build: str | None = None
    """conda's build string of torch, such as `py3.10_cuda11.8_cudnn8.7.0_0`."""
    compiled_file: str | None = None
    """The last compiled file that it names in a package other than torch's and NVIDIA's."""
    imported: tuple[str, ...] = ()
    """The top-level names in the `import` lines of its tracebacks."""
    gpu: int | None = None
    """The NVIDIA GPU that it names, such as 120 for an RTX 5090, if it names one kind."""
    amd: bool = False
    """It names an AMD GPU, and none of NVIDIA's."""

    @property
    def prefix(self) -> str | None:
        """The folder of the environment."""
        return re.sub(_BELOW_PREFIX, "", self.site) if self.site else None


_MOST_READ = 200_000
_BELOW_PREFIX = r"(?:[/\\][Ll]ib(?:64)?(?:/python3[.\dt]*)?)?[/\\](?:site|dist)-packages$"
_SITE = re.compile(r"""(?:"((?:[A-Za-z]:)?[/\\][^"]*)|(?:^|[\s'(])((?:[A-Za-z]:)?[/\\]\S*))$""")
_TEMPORARY = r"pip-build-env|builds-v\d|archive-v\d|_MEI\d"
_LISTED = re.compile(
    r"^(?:\[(?:pip3?|conda)\] |[+] )?([A-Za-z][\w.-]{0,60})(?:==| {1,60}|(?: [Vv]ersion)?: )"
    r"(\d{1,4}\.\d[\w.+]{0,60})(?: +(\S{1,80}) +\S{1,80})?$",
    re.MULTILINE,
)
_COMPILED = re.compile(r"-packages[/\\](?!torch[/\\]|nvidia[/\\])[\w./\\-]{1,300}\.(?:so|pyd)\b")
_AMD = r"\bRadeon\b|\bgfx\d{3,4}a?\b|\bInstinct MI\d|\bROCm version: \(?\d"


def python_setup(text: str) -> PythonSetup:
    """Read it from a clean log."""
    text = text[-_MOST_READ:]
    listed = {canonical(name): (version, build) for name, version, build in _LISTED.findall(text)}
    conda_build, gpu = listed.get("pytorch", ("", ""))[1], _gpu(text)
    imported = re.findall(r"^(?:from|import) (\w{1,99})", text, re.MULTILINE)
    return PythonSetup(
        by_uv=shows(r"\buv (?:pip|run|sync|add|venv)\b|[/\\]uv[/\\]python[/\\]", text),
        project_tool=_project_tool(text),
        site=_site(text),
        versions={name: version for name, (version, _) in listed.items()},
        conda_build=conda_build if conda_build not in ("", "pypi_0") else None,
        compiled_file=next(reversed(_COMPILED.findall(text)), None),
        imported=tuple(dict.fromkeys(imported)),
        gpu=gpu,
        amd=not gpu and "GeForce" not in text and shows(_AMD, text),
    )


def _project_tool(text: str) -> Literal["uv", "poetry"] | None:
    if shows(r"pypoetry[/\\](?:Cache.)?virtualenvs|\bpoetry (?:run|install|add) ", text):
        return "poetry"
    return "uv" if shows(r"\buv (?:run|sync|add)\b", text) else None


def _site(text: str) -> str | None:
    ends = [match.end() for match in re.finditer(r"(?:site|dist)-packages", text)]
    for end in reversed(ends[-50:]):
        match = _SITE.search(text[max(end - 300, 0) : end].rpartition("\n")[2])
        if match and not re.search(_TEMPORARY, site := match[1] or match[2]):
            return site
    return None


def _gpu(text: str) -> int | None:
    """By the compute capability that `nvidia-smi` prints, or else by the card's name."""
    stated = re.findall(r"^(?:NVIDIA|Tesla|Quadro) [^\n,]{1,60}, (\d{1,2}\.\d)$", text, re.M)
    found = {major * 10 + minor for major, minor in map(numbers, stated)}
    if not stated and re.search(r"NVIDIA|GeForce|Tesla|[RG]TX", text):
        cards = {card: sm for sm, gpu in nvidia_gpus().items() for card in gpu.cards.split(", ")}
        # `RTX 50` is a series. An RTX 5000 is a workstation's card, of another generation.
        patterns = {re.sub(r"TX (\d\d)$", r"TX ?\1[5-9]0", card): sm for card, sm in cards.items()}
        found = {sm for card, sm in patterns.items() if re.search(rf"\b{card}(?!\w)", text)}
    return found.pop() if len(found) == 1 else None
