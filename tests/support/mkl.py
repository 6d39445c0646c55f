"""Intel's archives of the MKL that torch's wheels hold, without installing them."""

from tests.support import downloads


def mklroot(version="2024.2.0"):
    """A folder for `MKLROOT`, with the `lib` and the metadata of the `mkl-static` wheel."""

    def make(folder):
        wheel = downloads.unpacked(f"mkl-static=={version}")
        folder.mkdir()
        (folder / "lib").symlink_to(next(wheel.glob("*.data/data/lib")))
        info = next(wheel.glob("*.dist-info"))
        (folder / info.name).symlink_to(info)

    return downloads.cached(f"mklroot-{version}", make)
