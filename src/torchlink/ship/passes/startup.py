"""Making a folder on `PYTHONPATH` behave as `site-packages` does.

Such a folder comes before the standard library instead of after it, and its `.pth` files are not
read.
"""

import os
import sys

from torchlink.packages.python import Python, names_in
from torchlink.ship.collect.environment.contents import Contents
from torchlink.ship.pipeline import Pass
from torchlink.ship.plan import Reason
from torchlink.ship.platforms.rules import Rules

_HIDDEN = Reason("the standard library has a module of this name, which the environment imports")
_OWN = "_own_sitecustomize"
_SITECUSTOMIZE = f'''"""Written by torchlink: reads this folder's .pth files."""

import importlib.machinery
import importlib.util
import os
import site
import sys

_here = os.path.dirname(os.path.abspath(__file__))
site.addsitedir(_here)

# Then the sitecustomize that this one hides, if there is one.
_later = sys.path[sys.path.index(_here) + 1 :] if _here in sys.path else []
_later.append(os.path.join(_here, "{_OWN}"))
_spec = importlib.machinery.PathFinder.find_spec(__name__, _later)
if _spec:
    _module = sys.modules[__name__] = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(_module)
'''
_DISTUTILS = '''"""Written by torchlink: setuptools' distutils, also where no .pth file is read."""

import sys

import _distutils_hack

_distutils_hack.add_shim()
del sys.modules[__name__]
__import__(__name__)
'''


def _remove_backports(plan: Contents) -> None:
    """A module that is named like one of the standard library's would take its place."""
    source = plan.source
    standard = _standard_modules(source.python, source.rules) if source.python else set()
    packages = {name for name in standard if f"{name}/__init__.py" in plan.entries}
    for file in plan.kept():
        top, below, _ = file.path.partition("/")
        if top in packages if below else _module_in(top) in standard:
            file.remove(_HIDDEN)


def _add_modules(plan: Contents) -> None:
    """Those that do what the `.pth` files did. A folder of packages had none read."""
    python = plan.source.python
    path_files = [f for f in plan.kept() if f.path.endswith(".pth") and "/" not in f.path]
    if not path_files or not python or not set(plan.source.sites) & set(python.sites):
        return
    for file in plan.kept():
        if file.path == "sitecustomize.py" or file.path.startswith("sitecustomize/"):
            plan.move(file, f"{_OWN}/{file.path}")
    reason = Reason("it does what the `.pth` files did")
    plan.put_text("sitecustomize.py", path_files[0], reason, _SITECUSTOMIZE)
    tops = {file.path.partition("/")[0] for file in plan.kept()}
    if python.version >= (3, 12) and "_distutils_hack" in tops and "distutils" not in tops:
        plan.put_text("distutils.py", path_files[0], reason, _DISTUTILS)


def _standard_modules(python: Python, rules: Rules) -> set[str]:
    """Those of the environment's Python, which may be another version than torchlink's."""
    if not python.executable and python.version == sys.version_info[:2]:
        return set(sys.stdlib_module_names)
    return {
        name if os.path.isfile(f"{folder}/{name}/__init__.py") else _module_in(name)
        for folder in rules.standard_folders(python)
        for name in names_in(folder)
    } - {""}


def _module_in(file: str) -> str:
    return file.partition(".")[0] if file.endswith((".py", ".pyc", ".so", ".pyd")) else ""


BACKPORTS, PASS = Pass(_remove_backports), Pass(_add_modules)
