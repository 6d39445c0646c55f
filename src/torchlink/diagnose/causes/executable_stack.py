from torchlink.diagnose.advice.builds import link_with
from torchlink.diagnose.advice.mending import mend
from torchlink.diagnose.cause import Cause, Context, Cure, Text
from torchlink.libtorch import names
from torchlink.loader.facts import ExecutableStack

CAUSE = Cause("executable-stack", rank=180, group="Libraries").with_manual(
    summary="a library asks for an executable stack, which glibc refuses from 2.41",
    why="""One assembly file without a stack note marks the whole library. The code almost never
    needs it.""",
    cures=(
        "Link with `-Wl,-z,noexecstack`, or take a newer build.",
        "Or clear the flag with `torchlink fix FILE`.",
    ),
)


@CAUSE.diagnosis()
def asked_for(context: Context, fact: ExecutableStack) -> Text:
    """Whether glibc refuses it, or is still old enough."""
    note = "the load fails with `cannot enable executable stack`"
    if not fact.refused:
        note = "this system still loads it; Debian 13, Ubuntu 25.04 and Fedora 42 do not"
    why = "an assembly file without a stack note is the usual reason; the code rarely needs it"
    summary = "clear the flag"
    if context.process or "/" in fact.path:
        clear = [Cure(summary, ("torchlink", "fix", context.path(fact.path) or ""))]
    else:
        clear = mend(context, summary) if context.in_python or names.is_torch(fact.path) else []
    relink_it = (
        Cure("install a newer torch")
        if names.is_torch(fact.path)
        else link_with(context, ["-Wl,-z,noexecstack"])
    )
    who = context.name(fact.path)
    headline = f"{who} asks for an executable stack, which glibc refuses from 2.41 on"
    return Text(headline, [note, why], [*clear, relink_it])
