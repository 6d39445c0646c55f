"""`--run`: the user's commands, run on the original and on the output, and compared."""

import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from torchlink.base import command
from torchlink.base.environment import Environment, Platform
from torchlink.base.errors import TorchlinkError
from torchlink.base.output import scratch_folder
from torchlink.packages.python import names_in
from torchlink.ship import server
from torchlink.ship.tolerance import first_difference

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")
_SHELL_OPERATOR = re.compile(r"(?<!\S)(&&|\|\|?|\d?>>?|<)|;(?!\S)")
_COMPLAINTS = (
    r"torchlink: (.*(?:\n +help: .*)?)",
    r"^ *what\(\): +(\S.*)",
    r"^([\w.]*(?:Error|Exception)\b(?! raised from).*)",
    r"^(?!frame #\d|Exception raised from |<omitting python frames>)(.*\S.*)",
)
"""The best first: something that was left out, C++'s or Python's exception, any line of text."""


class Setting(NamedTuple):
    """Where a command runs."""

    subject: str
    """The file that `{}` stands for."""
    environment: Environment
    packages: tuple[str, ...] = ()
    """If the subject is Python: the folders of its packages."""
    watch_loader: bool = False


class Outcome(NamedTuple):
    """One run."""

    status: int
    output: bytes
    complaint: str
    """The line of its output that best says what went wrong."""
    loader_logs: list[str]
    """What glibc reported of each process, if it was watched."""
    seconds: float = 0
    """How long it took, with its server's start."""

    @property
    def failure(self) -> str:
        """The complaint, and how it ended."""
        status = self.status
        ending = f"status {status}" if status > 0 else signal.strsignal(-status) or "a signal"
        return f"{self.complaint} ({ending.lower()})" if self.complaint else ending.lower()


class Run:
    """One command."""

    original: Setting
    expected: Outcome

    def __init__(
        self,
        text: str,
        platform: Platform,
        serve: str | None = None,
        tolerance: float | None = None,
    ) -> None:
        self.text, self.words = text, _split("--run", text, platform)
        self._serve, self._tolerance = serve, tolerance
        self._server_words = _split("--serve", serve, platform) if serve is not None else []
        if serve is not None and server.PORT not in serve:
            raise TorchlinkError(f"--serve `{serve}` names no port; write {server.PORT} for it")

    @property
    def shipped_words(self) -> list[str]:
        """The command that runs what is shipped: the server's, if it has one."""
        return self._server_words or self.words

    def require_subject(self, commands: Collection[str] = ()) -> None:
        """It, or its server, must run what is shipped: by `{}`, or by one of these commands."""
        option, text = ("--serve", self._serve) if self._serve else ("--run", self.text)
        if "{}" not in text and self.shipped_words[0] not in commands:
            raise TorchlinkError(f"{option} `{text}` never uses what is shipped; write {{}} for it")

    def learn(self, original: Setting, second_try: Setting | None = None) -> None:
        """Run the original, which must succeed in one of these settings."""
        for setting in filter(None, (original, second_try)):
            self.original, self.expected = setting, self.attempt(setting)
            if not self.expected.status:
                return
        raise TorchlinkError(
            f"--run `{self.text}` fails with the original, so it can check nothing: "
            + self.expected.failure
        )

    def difference(self, outcome: Outcome, noun: str) -> str | None:
        """How a run on the output differs from the original's, if it does."""
        if self.is_expected(outcome):
            return None
        if not self.is_expected(self.attempt(self.original)):
            return (
                f"gives another result at each run, so it cannot judge the {noun}; "
                "seed it, and print times to standard error"
            )
        texts = first_difference(outcome.output, self.expected.output, self._tolerance)
        if outcome.status or not texts:
            return f"fails in the {noun}: {outcome.failure}"
        return f"prints `{texts[0]}` in the {noun} where the original prints `{texts[1]}`"

    def is_expected(self, outcome: Outcome) -> bool:
        """Whether it succeeded, and printed what the original did."""
        differs = first_difference(outcome.output, self.expected.output, self._tolerance)
        return not (outcome.status or differs)

    def attempt(self, setting: Setting) -> Outcome:
        """Run it once, with a server of its own if it has one."""
        environment, port = setting.environment, server.free_port() if self._serve else 0
        with scratch_folder() as logs:
            if setting.watch_loader:
                log = os.path.join(logs, "ld")
                environment = environment.with_variables(LD_DEBUG="files", LD_DEBUG_OUTPUT=log)
            start, server_log = time.monotonic(), Path(logs, "server")
            with ExitStack() as stack:
                if self._serve:
                    words = _filled(self._server_words, setting, port)
                    if status := stack.enter_context(
                        server.serving(words, port, environment, str(server_log))
                    ):
                        return Outcome(status, b"", _complaint(server_log.read_bytes()), [])
                result = command.run(_filled(self.words, setting, port), environment)
                seconds = time.monotonic() - start
            served = server_log.read_bytes() if self._serve else b""
            texts = [os.fsdecode(Path(logs, name).read_bytes()) for name in names_in(logs)]
        output = result.stdout
        # A program that prints one of its own paths has not changed its result.
        for path in (*setting.packages, setting.subject):
            output = output.replace(os.fsencode(path), b"{}")
        if port:
            output = output.replace(b":%d" % port, f":{server.PORT}".encode())
        said = (
            _complaint(served + (result.stderr.strip() or result.stdout))
            if result.returncode
            else ""
        )
        return Outcome(result.returncode, output, said, texts, seconds)


def _split(option: str, text: str, platform: Platform) -> list[str]:
    try:
        words = shlex.split(text.replace("\\", "\\\\") if platform == "windows" else text)
    except ValueError as error:
        raise TorchlinkError(f"{option} `{text}`: {str(error).lower()}") from error
    if not words:
        raise TorchlinkError(f"{option} is empty; write a command, with {{}} for what is shipped")
    # As an argument, it would leave the rest of the line unrun, and the run would pass.
    if operator := _SHELL_OPERATOR.search(_QUOTED.sub("x", text)):
        reason = f"{option} `{text}` has `{operator[0]}`, and no shell runs it"
        raise TorchlinkError(f"{reason}; give one {option} for each command, or use `sh -c '...'`")
    return words


def _filled(words: list[str], setting: Setting, port: int) -> list[str]:
    words = [word.replace(server.PORT, str(port)) for word in words] if port else words
    if not setting.packages:
        return [word.replace("{}", setting.subject) for word in words]
    on_windows = setting.environment.platform == "windows"
    # A word such as `print({})` is Python's own, unless no word is just the interpreter. A client's
    # may be JSON.
    if "{}" in words or port:
        words = [setting.subject if word == "{}" else word for word in words]
    else:
        quote = subprocess.list2cmdline if on_windows else shlex.join
        words = [word.replace("{}", quote([setting.subject])) for word in words]
    # Windows would look for NAME.exe, and find the environment's.
    script = os.path.join(setting.packages[0], "bin", words[0])
    if on_windows and os.path.isfile(f"{script}.cmd") and not os.path.dirname(words[0]):
        return [setting.subject, script, *words[1:]]
    return [setting.environment.which(words[0]) or words[0], *words[1:]]


def _complaint(printed: bytes) -> str:
    text = printed[-(1 << 20) :].decode(errors="replace")
    found = next(filter(None, (re.findall(each, text, re.M) for each in _COMPLAINTS)), [""])
    return " ".join(found[-1].split())[:400]
