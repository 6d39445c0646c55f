"""The tool that ran a log's build, and what it was building."""

import re
from typing import Literal, NamedTuple

from torchlink.logs.phrases import shows

BuildTool = Literal["pip", "cargo", "cmake", "msbuild", "qmake", "make"]

_SIGNS: dict[BuildTool, str] = {
    "pip": r"[Bb]uilding (?:wheel|editable) for|to build (?:wheel|editable)|running build_ext"
    r"|pip-(?:install|req-build|build-env)-|build[/\\]temp\.|setup\.py"
    r"|Failed to (?:download and )?build `",
    "cargo": r"custom build command|\btorch[-_]sys\b|\bcargo:|\bcargo (?:build|run)\b",
    "cmake": r"CMake|(?:Building|Linking) (?:CXX|CUDA|C) |(?<![\w/\\])cmake\b|\.cmake\b",
    "qmake": r"\bqmake\b|mkspecs",
    "msbuild": r"\.vcxproj|MSBuild|\bMSB\d{4}|Build started|^\d{1,3}>",
    "make": r"^g?make(?:\[\d+\])?: ",
}
"""The outer tool comes first: pip runs CMake, and CMake runs make."""
_NAME = r"[A-Za-z0-9][\w.-]{0,99}"
_FAILED = (
    rf"(?:Failed building (?:wheel|editable)|(?:[Bb]uilding (?:wheel|editable))) for ({_NAME})"
    rf"(?: \([\w.]+\))?(?: did not|: finished with status 'error'| \.\.\. error|$)"
    rf"|Failed to (?:download and )?build `({_NAME})|Failed to build '({_NAME})'"
)
_ASKED = r"^ *(?:Collecting (\S{1,400})|Processing (\S.{0,400})$|Obtaining (\S.{0,400})$)"


class Driver(NamedTuple):
    """Empty where the log does not say."""

    tool: BuildTool | None = None
    target: str | None = None
    """CMake's target."""
    requirement: tuple[str, ...] = ()
    """The arguments that make pip build the same thing again."""
    isolated: bool = False
    """pip or uv builds it in an environment of its own."""
    in_uv_project: bool = False
    """uv installs a project's dependencies, so a cure belongs in its pyproject.toml."""
    in_torch_checkout: bool = False
    """Python imports torch from a folder in which nothing is installed."""
    toolkit: str | None = None
    """The folder of the CUDA toolkit that CMake found."""
    prefix_path: str | None = None
    """What the user gave for CMAKE_PREFIX_PATH."""
    source: str | None = None
    """The file whose includes led to the error."""


def driver(text: str) -> Driver:
    """Read it from a clean log."""
    text = text[-200_000:]

    def last(pattern: str) -> str | None:
        return next(reversed(re.findall(pattern, text, re.M)), None)

    tool = next((name for name, signs in _SIGNS.items() if shows(signs, text, re.M)), None)
    in_target = r"CMakeFiles[/\\]([\w.+-]{1,99})\.dir[/\\]"
    isolation = r"pip-build-env|Getting requirements to build|builds-v\d|build dependenc"
    isolated = shows(isolation, text)
    return Driver(
        "pip" if isolated else tool,
        last(rf"(?:FAILED: |\*\*\* \[|ld: ){in_target}") or last(in_target),
        _requirement(text) if tool == "pip" or isolated else (),
        isolated,
        shows(r"\buv (?:sync|add|lock|run)\b|was included because", text),
        shows(r"(?<!-packages)[/\\]torch[/\\]__init__\.py", text),
        last(r"Found CUDA: (\S.{0,300}?) \(found"),
        last(r"-DCMAKE_PREFIX_PATH=\"?([^\s\";]{1,400})"),
        last(r"from ([\w./+-]{1,400}\.(?:cpp|cc|cxx|cu)):\d"),
    )


def _requirement(text: str) -> tuple[str, ...]:
    """A wheel that fails is named. A failure before that belongs to the last one asked for."""
    failed = next((m[m.lastindex or 0] for m in re.finditer(_FAILED, text, re.M)), "")
    asked = [arguments for m in re.finditer(_ASKED, text, re.M) if (arguments := _arguments(m))]
    if source := re.search(r"Failed to (?:download and )?build `[\w.-]+ @ (\S{1,400})`", text):
        return (source[1].removeprefix("file://"),)
    if not failed:
        return asked[-1] if asked else ()
    for arguments in asked:
        if re.split(r"[^\w.-]", arguments[-1])[0].replace("_", "-") == failed.replace("_", "-"):
            return arguments
    # On an index, the name of a checkout may be someone else's.
    checkouts = [arguments for arguments in asked if re.search(r"[/\\]", arguments[-1])]
    return checkouts[0] if checkouts else (failed,)


def _arguments(asked: re.Match[str]) -> tuple[str, ...]:
    what = re.sub(r" \(from .*|^[\w.-]+ from ", "", asked[asked.lastindex or 0]).strip()
    what = re.sub(r"^file://(?:/(?=\w:))?", "", what)
    if what.endswith("@"):  # `Collecting name@ git+https://...`
        what = "".join(asked.string[asked.end() :][:400].split()[:1])
    if not what or what.startswith(("-", "dependencies")) or what.endswith(".whl"):
        return ()
    return ("-e", what) if asked[3] else (what,)
