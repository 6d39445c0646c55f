"""Choosing a platform's rules."""

from torchlink.base.environment import Platform
from torchlink.ship.platforms.linux import Linux
from torchlink.ship.platforms.macos import MacOS
from torchlink.ship.platforms.rules import Rules
from torchlink.ship.platforms.windows import Windows

RULES: dict[Platform, Rules] = {"linux": Linux(), "windows": Windows(), "macos": MacOS()}
