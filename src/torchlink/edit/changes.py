"""What can be changed in a linked file without a compiler. Gathered first, then applied."""

from dataclasses import dataclass, field


@dataclass
class Changes:
    """The edits to one file. Empty, it is false."""

    run_paths: list[str] | None = None
    """All of its search folders; None leaves them as they are."""
    inherited: bool = False
    """Write them as `DT_RPATH`, which serves dependencies too and outranks `LD_LIBRARY_PATH`."""
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    install_name: str | None = None
    """The name by which others link it: on Linux, its soname."""
    clear_executable_stack: bool = False
    strip: bool = False
    small_pages: bool = False
    """Align its segments to 4 kB, as x86-64 allows. Else patchelf may pad the file to 2 MB."""

    def __bool__(self) -> bool:
        return self != Changes(inherited=self.inherited)
