"""Messages for those who call `torchlink_link_static`, and never see the command that it runs."""

import re

_KEYWORDS = {"model": "MODELS", "export": "EXPORTS"}
_OPTIONS = ("op", "ops", "keep", "why", "blas", "cpu", "glibc")


def for_cmake(message: str) -> str:
    """The same message, with CMake's keywords in place of the command's options."""
    message = re.sub(rf"`--({'|'.join(_KEYWORDS)})\b", lambda m: f"`{_KEYWORDS[m[1]]}", message)
    message = re.sub(rf"`--({'|'.join(_OPTIONS)}) ([^`]+)`", r"`OPTIONS --\1=\2`", message)
    message = message.replace("--torch ", "-Dtorchlink_TORCH=")
    return message.replace("`--from-shared`", "`torchlink_link_static`")
