"""The exceptions.

A message is one plain sentence that names the file and the problem. Advice follows it after "; ",
and the command prints that on a line of its own, as a `hint:`.
"""

import errno
import re

_MACHINE_FAILURES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EIO, errno.ESTALE)
_PROBLEM_AND_HINT = r"((?:[^`]|`[^`]*`)*?); (.+)"
"""A semicolon between backquotes belongs to a name or a command."""


class TorchlinkError(Exception):
    """The job could not be done. The command prints the message and exits 2."""

    def problem_and_hint(self) -> tuple[str, str]:
        """The two parts of the message. The hint is empty if it gives no advice."""
        return _split(str(self))


class FileError(TorchlinkError):
    """A file cannot be used: it is missing, damaged, of the wrong kind or past a limit."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"

    def problem_and_hint(self) -> tuple[str, str]:
        """A semicolon in the path starts no hint."""
        problem, hint = _split(self.reason)
        return f"{self.path}: {problem}", hint

    @classmethod
    def from_os(cls, path: str, error: OSError) -> "FileError":
        """The operating system's refusal, in the same form."""
        reason = error.strerror or str(error)
        return cls(path, reason[:1].lower() + reason[1:])


def _split(message: str) -> tuple[str, str]:
    parts = re.fullmatch(_PROBLEM_AND_HINT, message, re.DOTALL)
    return (parts[1], parts[2]) if parts else (message, "")


def raise_if_machine_failed(error: Exception, path: str = "") -> None:
    """End the job when descriptors, memory or the disk give out, which says nothing of the file.

    A `FileError` would not do: callers take that for a damaged or missing file, and go on.
    """
    if isinstance(error, OSError) and error.errno in _MACHINE_FAILURES:
        failure = FileError.from_os(path or str(error.filename), error)
        advice = "; raise the limit with `ulimit -n`" if error.errno == errno.EMFILE else ""
        raise TorchlinkError(f"this machine failed to read {failure}{advice}") from error
