"""`python -m tools.release_index`: add the published releases that the index lacks.

It asks pip which releases exist, and downloads one wheel at a time: that of each new release's
newest Python. Each leaves a small record in the cache folder, from which a stopped run resumes.
`--afresh` builds the index from those records; empty the cache to read every wheel again. A release
that cannot be read is named, and the exit status is 1.

If torch gains a library, add its stem to `names.TORCH` and give it a letter in `STEMS`. Run this
also after changing how `formats/symbols.py` takes a name apart; a test fails until then.

The same releases give the same rows, whatever the order in which they were added, and the same
bytes with the same versions of liblzma and zlib.
"""

import argparse
import os
import sys
from pathlib import Path

from tools.release_index.pack import Draft
from tools.release_index.survey import published, survey
from torchlink.base.environment import Environment, Platform
from torchlink.base.errors import TorchlinkError
from torchlink.libtorch.releases.index import COVERED, FOLDER, Index


def update(platform: Platform, options: argparse.Namespace, environment: Environment) -> bool:
    """Bring one platform's files up to date. False when a release could not be read."""
    prefix = os.path.join(options.output, platform)
    afresh = options.afresh or not os.path.exists(f"{prefix}.tsv")
    draft = Draft() if afresh else Draft.from_index(Index(prefix))
    held = {release.version for release in draft.releases}
    unseen = []
    for version, pythons in published(platform, environment).items():
        if version in held:
            continue
        print(f"{platform}: reading torch {version}", file=sys.stderr)
        try:
            build = survey(version, platform, pythons[-1], options.cache, environment)
            draft.add(version, pythons, build)
        except TorchlinkError as error:
            unseen.append(f"{platform}: could not see torch {version}: {error}")
    # Starting afresh must never trade a whole index for one with holes.
    if draft.releases and not (options.afresh and unseen):
        draft.write(prefix)
        added = len(draft.releases) - len(held)
        print(f"{platform}: added {added}; holds {len(draft.releases)} of {COVERED[platform]}")
    for line in unseen:
        print(line)
    return not unseen


def main(arguments: list[str], environment: Environment) -> int:
    """0: the index holds every release that pip finds; 1: it lacks some; 2: it was not updated."""
    parser = argparse.ArgumentParser(prog="python -m tools.release_index", description=__doc__)
    parser.add_argument("--platform", action="append", choices=COVERED, help="default: all")
    parser.add_argument("--afresh", action="store_true", help="ignore what the index holds")
    parser.add_argument("--output", default=FOLDER, help="default: the package's own index")
    parser.add_argument(
        "--cache",
        type=Path,
        default=Path("~/.cache/torchlink-index").expanduser(),
        help="where each wheel's record is kept, so that a run resumes",
    )
    options = parser.parse_args(arguments)
    try:
        whole = [update(platform, options, environment) for platform in options.platform or COVERED]
    except TorchlinkError as error:
        print(f"release_index: {error}", file=sys.stderr)
        return 2
    return 0 if all(whole) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], Environment.current()))
