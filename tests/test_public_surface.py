"""What is released stays. These lists may grow, and nothing in them may change or go."""

import dataclasses
import inspect
import pkgutil
import sys

import torchlink
from tests.support import native
from torchlink.cli.main import build_parser
from torchlink.diagnose import catalogue

FUNCTIONS = {
    "check": "*targets torch library_path after model gpu ignore imports root",
    "explain": "text * against torch",
    "flags": "kind * torch device cflags libs format",
    "bundle": "target output * torch device model run slim keep glibc include"
    " blas cpu why gpu without debug_symbols tolerance",
    "fix": "env * yes dry_run undo torch wheels_from",
    "load": "path",
    "pack": "model output * name blas cpu torch glibc",
    "resolve": "*requirements files torch wheels_from",
    "shrink": "env output * device gpu without keep run slim blas cpu why glibc debug_symbols"
    " serve tolerance",
}
RESULTS = {
    "Report": "findings targets environment warnings forecast notes",
    "Explanation": "findings targets notes differences environment warnings forecast",
    "Finding": "code severity confidence alternatives target message evidence fixes",
    "Forecast": "torch releases newest_fitting",
    "Fix": "summary command",
    "Target": "path libraries torch_releases unchecked stable_since imported",
    "Library": "name path needed_by found_by",
    "Resolution": "ok pins notes unread requirements fetched",
    "Mended": "ok environment changed steps remaining by_hand notes",
    "Pin": "name version reason url",
    "Flags": "cflags libs text notes",
    "Bundle": "path target files glibc glibcxx slimmed notes warnings failed_runs instruction_sets",
    "BundledFile": "path size sha256 origin package reason",
    "Packed": "path name library code_size weights_size signature cpu glibc glibcxx is_identical"
    " from_compiled from_eager slimmed notes warnings",
    "Shrunk": "path before after parts notes next_option glibc glibcxx slimmed warnings"
    " absent seconds",
    "ShrunkPart": "name before after",
}
OPTIONS = {
    "check": "--torch --library-path --after --model --gpu --ignore --import --format --root"
    " --tree --json",
    "explain": "--against --torch --json",
    "resolve": "-r --requirement --torch --wheels-from --json",
    "which": "--torch --json",
    "info": "--torch --json",
    "fix": "-o --output --torch --dry-run --yes --undo --wheels-from",
    "flags": "--for --cflags --libs --format --cmake-dir --device --torch",
    "new": "--op --onnxruntime --torch",
    "ops": "--format --json",
    "bundle": "-o --output --torch --device --model --run --slim --keep"
    " --glibc --include --blas --cpu --why --gpu --without --debug-symbols --tolerance",
    "pack": "-o --output --name --torch --glibc --blas --cpu --why",
    "static": "-o --output --model --op --ops --torchgen --torch"
    " --from-shared --blas --cpu --keep --why --run --glibc --export --link --cmake --tolerance",
    "shrink": "-o --output --device --gpu --without --keep --run --slim --blas --cpu"
    " --why --glibc --debug-symbols --serve --tolerance",
}
CODES = """
torch-version-mismatch cxx11-abi-mismatch missing-libtorch-python missing-link-library link-order
toolchain-mismatch non-portable-scalar-type dependency-version-mismatch python-version-mismatch
undefined-symbol library-not-found runtime-loaded-library-missing duplicate-libtorch
duplicate-openmp wrong-architecture glibc-too-old libstdcxx-too-old executable-stack static-tls
frozen-source-missing
msvc-runtime-mismatch msvc-redist-outdated cuda-library-dropped cpu-only-torch
cuda-version-mismatch nvidia-library-conflict gpu-arch-unsupported cuda-toolkit-not-found
static-registration-dropped missing-custom-op duplicate-registration cmake-torch-not-found
cxx-standard-too-old missing-header macro-conflict
removed-code invalid-binary
build-isolation torch-not-importable swallowed-import module-name-mismatch library-blocked
wrong-link-input gpu-arch-not-set unsupported-wheel driver-too-old
accelerator-mismatch built-without-gpu compiler-not-found compiler-incompatible
"""


def parameters(function):
    """Their names in order, with `*` where the keywords begin."""
    given = inspect.signature(function).parameters.values()
    bare = inspect.Signature([inspect.Parameter(each.name, each.kind) for each in given])
    return str(bare).strip("()").replace(",", "")


def test_python_names():
    assert set(torchlink.__all__) == {*FUNCTIONS, *RESULTS, "TorchlinkError"}
    assert {name: parameters(getattr(torchlink, name)) for name in FUNCTIONS} == FUNCTIONS
    for name, fields in RESULTS.items():
        result = getattr(torchlink, name)
        assert {field.name for field in dataclasses.fields(result)} == set(fields.split())
        assert result.__dataclass_params__.frozen


def test_no_submodule_hides_a_public_name():
    """Importing a submodule puts it in the place of the package's attribute of that name."""
    submodules = {module.name for module in pkgutil.iter_modules(torchlink.__path__)}
    assert submodules & set(torchlink.__all__) == set()


def test_commands_and_options():
    commands = next(a for a in build_parser()._actions if a.dest == "command").choices
    found = {
        name: set(parser._option_string_actions) - {"-h", "--help", "-v", "--verbose"}
        for name, parser in commands.items()
    }
    assert found == {name: set(options.split()) for name, options in OPTIONS.items()}


def test_cause_codes():
    assert set(catalogue.codes()) == set(CODES.split())


def test_json_keys():
    report = native.report("check", sys.executable)
    assert set(report) == {"schema", *RESULTS["Report"].split()}
    assert set(report["targets"][0]) == set(RESULTS["Target"].split())
    assert set(report["targets"][0]["libraries"][0]) == set(RESULTS["Library"].split())
    explanation = native.report("explain", input="app: undefined symbol: helper")
    assert set(explanation) == {"schema", *RESULTS["Explanation"].split()}
    assert set(explanation["findings"][0]) == set(RESULTS["Finding"].split())
    assert set(explanation["findings"][0]["fixes"][0]) == set(RESULTS["Fix"].split())
