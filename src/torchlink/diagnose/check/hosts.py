"""The programs, other than Python, that open plug-ins and supply symbols to them."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from torchlink.formats.binary import Binary
from torchlink.libtorch import symbols


class Host(NamedTuple):
    """A program whose plug-ins leave its functions undefined."""

    name: str
    entry: str
    """A pattern for the export by which it starts a plug-in. `{}` is the file's own name."""
    supplies: str
    """A pattern for the start of the names that only it defines."""
    prefixed: bool = True
    """False if it also defines C functions with names of any kind."""


_HOSTS = (
    Host(
        "Node.js",
        r"(?:napi|node)_register_module_v\d+",
        r"napi_|node_api_|node_module_|uv_|_ZNK?(?:2v8|4node)",
    ),
    Host("R", r"R_init_\w{1,255}", r"Rf_|R_[A-Za-z]|RE?printf$", prefixed=False),
    Host("Lua", r"luaopen_\w{1,255}", r"luaL?_|luaJIT_"),
    Host("Java", r"JNI_OnLoad|Java_\w{1,255}", r"JNI_|JVM_|JAWT_"),
    Host("Ruby", r"Init_{}", r"rb_|ruby_", prefixed=False),
    Host("Perl", r"boot_\w{0,255}{}", r"Perl_|PerlIO_|PL_"),
    Host("PHP", r"get_module", r"_?zend_|php_", prefixed=False),
    Host("Erlang", r"nif_init", r"enif_"),
    Host("Julia", r"define_julia_module", r"i?jl_"),
    Host("OCaml", r"caml_plugin_header", r"caml_"),
    Host("PostgreSQL", r"Pg_magic_func", r"pg_detoast|palloc0?$|SPI_", prefixed=False),
    Host("Pure Data", r"{}_setup", r"class_addmethod$|gensym$|pd_new$", prefixed=False),
)
_OF_TORCH_OR_CUDA = r"_*(?:cu(?:da|blas|dnn|[A-Z])|nccl|nv[A-Za-z]|mkl_|GOMP_|omp_|cxa_|gxx_)"


def supplied_by_host(
    plug_in: Binary, lacking: Iterable[str], in_python: bool
) -> tuple[str, set[str]]:
    """The host for which a library is a plug-in, and which of these symbols it would define.

    The names alone tell, except `in_python`: there the file must also have the host's entry point.
    """
    lacking = list(lacking)
    own = re.escape(os.path.basename(plug_in.path).partition(".")[0].replace("~", "_tilde"))
    for host in _HOSTS:
        found = set(filter(re.compile(host.supplies).match, lacking))
        if not found and (host.prefixed or not any(map(_may_be_a_hosts, lacking))):
            continue
        entered = plug_in.exports_matching(host.entry.replace("{}", own))
        if not entered and (in_python or not found):
            continue
        if not host.prefixed:
            found.update(filter(_may_be_a_hosts, lacking))
        return host.name, found
    return "", set()


def _may_be_a_hosts(name: str) -> bool:
    foreign = name.startswith("_Z") or re.match(_OF_TORCH_OR_CUDA, name)
    return not (foreign or symbols.is_torch(name) or symbols.is_python(name))
