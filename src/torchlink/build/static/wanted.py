"""The operators that the user asks for, and whether anything registers them."""

import itertools
from collections.abc import Collection, Iterator, Sequence

from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.text import file_name, named
from torchlink.formats.text import PIECE, decoded
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.models.reader import OPERATOR_NAME, Model
from torchlink.libtorch.operators.closure import family
from torchlink.libtorch.operators.members.reader import Members
from torchlink.libtorch.operators.members.scan import ANY, spells
from torchlink.libtorch.operators.registrations.reader import TORCH_NAMESPACES
from torchlink.libtorch.operators.schemas import qualified, read_schemas, unknown_operator

MAX_LISTED = 100_000
"""The most operators in an `--ops` file. torch has some 4,000."""
MAX_BYTES = 16 << 20


def operator_named(text: str) -> str:
    """An `--op`, in full."""
    if not OPERATOR_NAME.fullmatch(name := qualified(text)):
        raise TorchlinkError(
            f"`{text[:80]}` is not an operator's name; write it as aten::add.Tensor"
        )
    return name


def read_list(path: str) -> list[str]:
    """An `--ops` file: what `torchlink ops` prints, as text or as YAML. `#` starts a comment."""
    found: list[str] = []
    try:
        with open(path, "rb") as file:
            text = "".join(itertools.islice(decoded(file, path), MAX_BYTES // PIECE))
            too_long = bool(file.read(1))
    except FileError as error:
        raise FileError(path, "is not a list of operators; a model goes after --model") from error
    if too_long:
        raise FileError(path, f"is larger than {MAX_BYTES >> 20} MiB, the limit for a list")
    for number, line in enumerate(text.splitlines(), 1):
        word = line.partition("#")[0].strip("\ufeff \t").removeprefix("- ").strip(" '\"")
        if word not in ("", "[]", "---"):
            if not OPERATOR_NAME.fullmatch(name := qualified(word)):
                raise FileError(path, f"line {number}, `{word[:80]}`, is not an operator's name")
            found.append(name)
        if len(found) > MAX_LISTED:
            raise FileError(path, f"lists more than {MAX_LISTED:,} operators, the limit")
    if not found:
        raise FileError(path, "lists no operator; without --ops, every operator is kept")
    return found


def vet(
    operators: Sequence[str], models: Sequence[Model], members: Members, torch: Install | None
) -> Iterator[str]:
    """Refuse an unknown operator. Yields notes on those that can be neither found nor refused."""
    aten = read_schemas(torch) if torch else {}
    known = {name for unit in members.units for name in members.operators_of(unit)} | set(aten)
    families = set(map(family, known))
    of_models = {name for model in models for name in model.operators} - set(operators)
    doubtful = []
    for name in (*operators, *sorted(of_models)):
        namespace, _, bare = name.partition("::")
        if name in known or name in families or _is_registered(name, members):
            continue
        # A model also names the interpreter's own operators, which no header lists.
        unlisted = name in of_models or namespace != "aten" or not aten
        if namespace in TORCH_NAMESPACES and unlisted:
            continue
        if namespace == "aten" and family(name) not in families and _interprets(torch, bare):
            continue
        elsewhere = name in of_models and namespace not in members.namespaces
        if not (elsewhere or _may_compute(namespace, members)):
            own = [file_name(archive.path) for archive in members.archives]
            owner = torch.label if torch and namespace == "aten" else named(own)
            raise unknown_operator(name, known, owner)
        doubtful.append(name)
    if doubtful:
        yield f"no member is seen to register {named(doubtful)}; another library may have to"


def refuse_unknown_aten(operators: Sequence[str], known: Collection[str], torch: Install) -> None:
    """Raise for an `aten` operator that a shared torch lacks. `known` are those of its headers."""
    families = set(map(family, known))
    for name in operators:
        namespace, _, bare = name.partition("::")
        if namespace != "aten" or not known or name in known or name in families:
            continue
        if family(name) in families or not _interprets(torch, bare):
            raise unknown_operator(name, known, torch.label)


def _is_registered(name: str, members: Members) -> bool:
    bare = name.partition("::")[2]
    for number in members.providers(name):
        registers = members.units[number].registers
        forms = registers.operators | set(map(family, registers.operators))
        if name in forms or f"{ANY}::{bare}" in forms or spells(registers.shreds, bare):
            return True
    return False


def _interprets(torch: Install | None, bare: str) -> bool:
    """Whether a shared torch has such an operator outside its headers, as `aten::len`."""
    core = torch.binary("torch_cpu") if torch else None
    schemas = (f"aten::{bare}{after}".encode() for after in "(.")
    return bool(core and any(core.data.find(schema) >= 0 for schema in schemas))


def _may_compute(namespace: str, members: Members) -> bool:
    return namespace in members.namespaces and any(
        unit.registers.computed and not unit.is_torch and members.serves(number, namespace)
        for number, unit in enumerate(members.units)
    )
