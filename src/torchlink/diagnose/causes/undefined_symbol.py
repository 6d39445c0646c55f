from torchlink.base.shell import Step, one_command
from torchlink.diagnose.advice.builds import link_with
from torchlink.diagnose.advice.installers import pip_install
from torchlink.diagnose.advice.libraries import UPDATE_DRIVER, link_driver
from torchlink.diagnose.cause import Cause, Context, Cure, Symbols, Text
from torchlink.formats.symbols import shorten
from torchlink.libtorch import symbols

CAUSE = Cause("undefined-symbol", rank=340, group="Symbols").with_manual(
    summary="a symbol is missing, and torch is not the cause",
    why="""A symbol is judged by its own namespace. A function that merely takes an `at::Tensor` is
    not torch's.""",
    cures=("Compile the source file that defines it, or link the library that does.",),
)
_LIBRARIES = {
    "numa": "numa", "omp": "gomp", "GOMP": "gomp", "ibv": "ibverbs", "ZSTD": "zstd", "LZ4": "lz4",
    "uv": "uv", "curl": "curl", "png": "png", "jpeg": "jpeg", "gsl": "gsl", "hwloc": "hwloc",
}  # fmt: skip
"""C libraries that extensions often forget to link, by the prefix of their functions."""


@CAUSE.diagnosis()
def from_symbols(context: Context, missing: Symbols) -> Text:
    """Nothing defines them."""
    who = context.name(missing.needed_by)
    if missing.reason == "driver":
        note = f"{missing.note}, which NVIDIA's driver exports"
        cures = [link_driver(context), UPDATE_DRIVER]
        return Text(f"{who} does not link the CUDA driver", [note], cures)
    if missing.reason == "source build":
        headline = f"this build of torch from source leaves a symbol of {who} undefined"
        steps = [
            Step(("git", "submodule", "update", "--init", "--recursive")),
            Step(("python", "setup.py", "clean")),
            Step(pip_install(context, "--no-build-isolation", "-e", ".")),
        ]
        rebuild = Cure("in its checkout, make a clean build", one_command(steps, context.platform))
        return Text(
            headline, [missing.note], [rebuild, "turn off the USE_ option that brings in that code"]
        )
    note = "the symbol is not torch's, so torch is not the cause"
    cure: Cure | str = "compile the source file that defines it, or link the library that does"
    if library := _LIBRARIES.get(missing.name.partition("_")[0]):
        cure = link_with(context, [f"-l{library}"], f": lib{library} defines it")
    if symbols.is_torch(missing.name):
        note = "it lies in torch's namespace, but no indexed release exports it"
        cure = "define it yourself, or call a public function: torch keeps its internal ones hidden"
    headline = f"{who} needs `{shorten(missing.name, 70)}`, which nothing defines"
    return Text(headline, [missing.note, note] if missing.facts[1:] else [note], [cure])
