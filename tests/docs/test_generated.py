"""The generated pages say what the code says."""

import re

import pytest

from tools import cli_page, docs
from torchlink.cli.main import COMMANDS, build_parser


@pytest.mark.parametrize("generator", docs.GENERATORS, ids=lambda generator: generator.PAGE.name)
def test_a_page_is_up_to_date(generator):
    assert generator.PAGE.read_text(encoding="utf-8") == generator.page(), "run `make docs`"


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_section_has_every_option_of_its_help(command, capsys):
    with pytest.raises(SystemExit):
        build_parser(command).parse_args([command, "--help"])
    in_help = set(re.findall(r"(?m)^  (?:-\w[^,\n]*, )?(--[\w-]+)", capsys.readouterr().out))
    section = cli_page.page().partition(f"## [`{command}`]")[2].partition("\n## ")[0]
    assert in_help - set(re.findall(r"--[\w-]+", section)) == {"--help"}
