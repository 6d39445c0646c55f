"""The guide to mending an environment does what it shows."""

import os

from tests.docs import console
from tests.support import native


def test_the_guide(site, publish, tmp_path):
    publish("fastops", "1.0", "older")
    publish("fastops", "2.0", "any")
    site.install("fastops==1.0")
    guide = (console.ROOT / "docs/guides/mend-an-environment.md").read_text()
    guide = guide.replace("$ torchlink fix", "$ torchlink fix --wheels-from indexes")
    path = os.pathsep.join([str(site.python.parent), native.clean_environment()["PATH"]])
    console.follow(guide, tmp_path, env={**site.variables, "PATH": path})
