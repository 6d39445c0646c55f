"""What real applications need of a copy: a quick start, their commands, and servers as runs."""

import os
import sys

import pytest

from tests.support import native, shrinking
from tests.support.shrinking import install, run_on, shrink
from torchlink.ship.tolerance import first_difference

SERVER = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/pip":
            import pip
        self.send_response(200)
        self.end_headers()
        in_copy = "site-packages" not in __file__
        self.wfile.write(f"{self.headers['Host']} {0.5 + 1e-6 * in_copy}".encode())
class Main:
    def serve():
        http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
    def hello():
        print("hello", *sys.argv[1:])
"""
COMMANDS = "[console_scripts]\nserve = web:Main.serve\nhello = web:Main.hello [extra]\n"


def client(path):
    get = "c = h.HTTPConnection('127.0.0.1:{port}'); c.request('GET', '%s')" % path  # noqa: UP031
    return f'{sys.executable} -c "import http.client as h; {get}; print(c.getresponse().read())"'


@pytest.fixture
def web(site):
    """Its commands are as pip writes them for a Python whose path has a space."""
    start = f"#!/bin/sh\n'''exec' '{site.python}' \"$0\" \"$@\"\n' '''\n"
    files = {
        "web.py": SERVER,
        "web-1.0.dist-info/entry_points.txt": COMMANDS,
        "../../../bin/serve": f"{start}import web; web.Main.serve()",
        "../../../bin/hello": f"{start}import web; web.Main.hello()",
        "../../../bin/script": f"{start}import web; print('script')",
        "../../../bin/optimised": f"#!{site.python} -O\nprint(__debug__)",
    }
    install(site, "web", files)
    for name in ("serve", "hello", "script", "optimised"):
        (site.prefix / "bin" / name).chmod(0o755)
    return site


def test_commands_work_from_a_moved_copy(web, out, tmp_path):
    assert "start: the first --run took" in shrink(web, out, "--run", "hello you")
    moved = out.rename(tmp_path / "moved")
    bare = shrinking.Site(tmp_path / "bare", base=None).prefix / "bin"
    versioned = bare / "python{}.{}".format(*sys.version_info)
    if not versioned.exists():
        versioned.symlink_to(sys.executable)
    environment = {"PATH": f"{bare}{os.pathsep}/usr/bin"}
    assert native.run(moved / "bin/hello", "me", env=environment, ok=True).stdout == "hello me\n"
    assert native.run(moved / "bin/script", env=environment, ok=True).stdout == "script\n"
    assert native.run(moved / "bin/optimised", env=environment, ok=True).stdout == "False\n"
    assert not any(bytes(web.prefix) in path.read_bytes() for path in moved.glob("bin/*"))


def test_a_server_is_started_for_its_clients(web, out):
    def refusal(*options):
        return native.refusal("shrink", web.prefix, "-o", out, *options)

    serve = ["--serve", "serve {port}"]
    assert "0.500001'` in the copy" in refusal(*serve, "--run", client("/"))
    assert "No module named 'pip'" in refusal(*serve, "--run", client("/pip"))
    assert "fails with the original" in refusal("--serve", "serve {port}x", "--run", client("/"))
    assert "names no port" in refusal("--serve", "serve 8000", "--run", client("/"))
    assert "never uses what is shipped" in refusal("--serve", "cat {port}", "--run", client("/"))
    printed = shrink(web, out, *serve, "--run", client("/"), "--tolerance", "1e-5")
    assert "1 run gave the original's result" in printed
    assert str(web.prefix) not in native.run("ps", "-eo", "args", ok=True).stdout


@pytest.mark.parametrize(
    ("got", "wanted", "agrees"),
    [
        ("[0.12341, -3e-07]", "[0.12340,  2e-07]", True),
        ("1000.05", "1000.0", True),
        ("1", "1.00001", True),
        ("0.1236", "0.1234", False),
        ("id 100001", "id 100000", False),
        ("v1.00001", "v1.00002", False),
        ("1.0.00001", "1.0.00002", False),
        ("cat 0.5", "dog 0.5", False),
        ("nan", "0.0", False),
        ("0.5 0.5", "0.5", False),
        ("0.5\n", "0.5", False),
    ],
)
def test_a_tolerance_is_for_fractions_alone(got, wanted, agrees):
    assert (first_difference(got.encode(), wanted.encode(), 1e-4) is None) == agrees
    assert first_difference(got.encode(), wanted.encode(), None)


def compiled(folder):
    return {path.name.partition(".")[0] for path in (folder / "shop").rglob("*.pyc")}


def test_bytecode_is_there_by_default_and_follows_an_edit(site, out):
    install(site, "shop", {"shop/a.py": "print(1)", "shop/b.py": "", "shop/tests/c.py": ""})
    run = ["--run", "{} -c 'import shop.a; open(shop.a.__file__[:-4] + \"b.py\")'"]
    for options, expected in (
        (["--without", "bytecode"], set()),
        ([*run, "--keep", "bytecode"], {"a", "b", "c"}),
        ([], {"a", "b"}),
        (run, {"a"}),
    ):
        shrink(site, out, *options)
        assert compiled(out) == expected
    assert "shop/__pycache__/a." in run_on(out, "-vc", "import shop.a").stderr
    (out / "shop/a.py").write_text("print(2)")
    assert run_on(out, "-c", "import shop.a").stdout == "2\n"


def test_the_collector_rests_while_a_package_is_imported(site, out):
    code = """'Text'
import gc as g, sys
print(g.get_threshold()[0] > 99999, file=sys.stderr)
assert "fail" not in sys.argv
if "own" in sys.argv:
    g.disable(), g.set_threshold(5)
"""
    install(site, "shop", {"shop/__init__.py": code})
    shrink(site, out, "--run", "{} -c 'import shop'")
    after = "print(gc.isenabled(), gc.get_threshold()[0], gc.get_freeze_count())"
    program = f"import gc; gc.set_threshold(77)\ntry: import shop\nfinally: {after}\n"
    ran = run_on(out, "-c", program + "print(shop.__doc__, dir(shop)[-3:])")
    assert (ran.stderr, ran.stdout) == ("True\n", "True 77 0\nText ['__spec__', 'g', 'sys']\n")
    assert run_on(out, "-c", program, "own").stdout == "False 5 0\n"
    failed = run_on(out, "-c", program, "fail", ok=False)
    assert failed.stdout == "True 77 0\n"
    assert '__init__.py", line 4' in failed.stderr


@pytest.mark.parametrize("rest", ["&& false", "| cat", ">log", "2> log", "; false"])
def test_what_only_a_shell_understands_is_refused(plain, out, rest):
    run = f"{{}} -c 'print(1 > 0); 2 | 3' {rest}"
    assert "no shell runs it" in native.refusal("shrink", plain.prefix, "-o", out, "--run", run)
