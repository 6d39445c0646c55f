"""A log as people really save it gives the result of a clean one."""

import html
import io
import json
import re
import textwrap

import pytest

from tests.support import fuzz
from tests.support.logs import MANGLED_CHECK
from torchlink import explain
from torchlink.base.environment import Environment
from torchlink.diagnose import results
from torchlink.diagnose.explain import messages
from torchlink.diagnose.explain.run import explain_pieces
from torchlink.formats import text as source
from torchlink.logs import sift
from torchlink.logs.clean import clean
from torchlink.logs.phrases import phrases

NEW_STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
LOGS = {
    "python": f"""\
Traceback (most recent call last):
  File "train.py", line 3, in <module>
    import fast_ops
ImportError: /srv/env/lib/python3.11/site-packages/fast_ops/_C.so: undefined symbol: {MANGLED_CHECK}
make: *** [Makefile:4: test] Error 1
""",
    "ld": f"""\
/usr/bin/ld: main.o: in function `main':
main.cpp:(.text+0x4b): undefined reference to `c10::Error::Error(c10::SourceLocation, {NEW_STRING})'
collect2: error: ld returned 1 exit status
""",
    "msvc": """\
Generating code
demo.obj : error LNK2019: unresolved external symbol "__declspec(dllimport) int __cdecl \
at::get_num_threads(void)" (__imp_?get_num_threads@at@@YAHXZ) referenced in function main
demo.exe : fatal error LNK1120: 1 unresolved externals
""",
    "dyld": """\
dyld[7]: Library not loaded: @rpath/libtorch_cpu.dylib
  Referenced from: /Users/me/Development/projects/recogniser/build/Release/bin/recogniser
  Reason: no LC_RPATH's found
""",
    "cmake": """\
CMake Error at CMakeLists.txt:4 (find_package):
  Could not find a package configuration file provided by "Torch" with any of
  the following names:
""",
}


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def cut_at(width):
    return each_line(
        lambda line: "\n".join(line[i : i + width] for i in range(0, len(line), width))
    )


def notebook(text):
    output = {
        "output_type": "error",
        "traceback": each_line("\x1b[0;31m{}\x1b[0m".format)(text).splitlines(),
    }
    return json.dumps({"cells": [{"outputs": [output]}]}, indent=1)


FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "colour": lambda text: text.replace("rror", "\x1b[01;31m\x1b[Krror\x1b[m\x1b[K"),
    "github": each_line("build (3.11)\tRun make\t2026-03-01T10:00:00.1234567Z {}".format),
    "jenkins": each_line("[2026-03-01T10:00:00.123Z] {}".format),
    "circleci": each_line("Jan 28 10:15:20 {}".format),
    "syslog": each_line("Jan 28 10:15:20 host app[12]: {}".format),
    "docker": each_line("#12 34.56 {}".format),
    "compose": each_line("worker-1  | {}".format),
    "ranks": each_line("[rank0]: {}".format),
    "quoted": each_line("> > {}".format),
    "visual studio": each_line("1>{}".format),
    "json lines": each_line(lambda line: json.dumps({"log": line + "\n", "stream": "stderr"})),
    "nested json": lambda text: json.dumps({"job": {"steps": [{"id": 1, "out": text}]}}),
    "json in json": lambda text: "12:00:01 " + json.dumps({"body": json.dumps({"error": text})}),
    "indented json": lambda text: json.dumps({"job": {"lines": text.splitlines()}}, indent=2),
    "minified notebook": lambda text: json.dumps(json.loads(notebook(text)), separators=(",", ":")),
    "markdown": lambda text: re.sub(r"([_*\[\]<>`])", r"\\\1", text),
    "html": html.escape,
    "notebook": notebook,
    "str repr": repr,
    "bytes repr": lambda text: repr(text.replace("`", "\u2018").encode()),
    "typographic": lambda text: text.replace("`", "\u2018").replace("'", "\u2019"),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0"),
    **{f"cut at {width}": cut_at(width) for width in (40, 57, 72, 80, 93, 100, 120)},
    "cut, then quoted": lambda text: each_line("> {}".format)(cut_at(70)(text)),
    "cut, then stamped": lambda text: each_line("12:00:01 {}".format)(cut_at(80)(text)),
    "filled": each_line(
        lambda line: textwrap.fill(line, 72, break_long_words=False, break_on_hyphens=False)
    ),
}


def from_bytes(data):
    text = source.decoded(io.BytesIO(data), "log")
    return results.explanation(explain_pieces(text, None, None, Environment({})))


def gist(report):
    assert report.findings
    return [(f.code, f.message, f.target, f.fixes) for f in report.findings]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("log", LOGS)
def test_form(log, form):
    assert gist(explain(FORMS[form](LOGS[log]))) == gist(explain(LOGS[log]))


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp850"]
)
@pytest.mark.parametrize("log", LOGS)
def test_encoding(log, encoding):
    text = "Répertoire créé, génération démarrée\r\n" + LOGS[log]
    assert gist(from_bytes(text.encode(encoding))) == gist(explain(LOGS[log]))


@pytest.mark.parametrize("log", LOGS)
def test_any_width(log):
    expected = [finding.code for finding in explain(LOGS[log]).findings]
    for width in range(41, 130, 4):
        filled = each_line(lambda line, width=width: textwrap.fill(line, width))
        for form in (cut_at(width), filled):
            assert [f.code for f in explain(form(LOGS[log])).findings] == expected, width


@pytest.mark.parametrize("damage", [b"\xff", b"\x81\n", "\u4e2d".encode()[:2]])
@pytest.mark.parametrize(
    "words", ["", "\u6b63\u5728\u7f16\u8bd1\n", "\u0441\u0431\u043e\u0440\u043a\u0430\n"]
)
@pytest.mark.parametrize("log", LOGS)
def test_a_stray_byte_or_a_cut_character(log, words, damage):
    text = words + FORMS["typographic"](LOGS[log])
    for data in (text.encode() + damage, text.encode() + damage + b"\n"):
        found = from_bytes(data).findings
        assert [(f.code, f.message) for f in found] == [row[:2] for row in gist(explain(LOGS[log]))]


@pytest.mark.parametrize("encoding", ["gb18030", "utf-8"])
@pytest.mark.parametrize(
    "line",
    [
        "ImportError: DLL load failed while importing _C: 找不到指定的模块。",
        'OSError: [WinError 126] 找不到指定的模块。 Error loading "C:\\t\\c10.dll" or one of its',
        "ImportError: libc10.so: 无法打开共享对象文件: 没有那个文件或目录",
    ],
)
def test_a_short_chinese_traceback(line, encoding):
    for text in (line, f"{line}\r\n", f"Traceback (most recent call last):\n{line}\n"):
        assert [f.code for f in from_bytes(text.encode(encoding)).findings] == ["library-not-found"]


def test_a_windows_path_is_no_markdown():
    path = r"C:\env\acme\_C.pyd"
    assert explain(f'[WinError 126] Error loading "{path}" or one').findings[0].target == path


@pytest.mark.parametrize(
    "log",
    [
        'File "torch\\_sources.py", line 23, in get_source_lines',
        'File "torch\\__init__.py", line 9, in <module>',
        'File "torch\\_ops.py", line 9, in load\nFile "torch\\jit\\frontend.py", line 2, in build',
        "cannot load acme\\_C.cp311-win_amd64.pyd",
    ],
)
def test_a_relative_windows_path_is_no_markdown(log):
    assert cleaned(log) == log


@pytest.mark.parametrize(
    "log",
    [
        "torch\\_cpu.dll is missing\n\nimport fast_ops",
        "/env/torch/\\_ops.py in load_library",
        'File "my\\_script.py", line 3, in load\\_model',
    ],
)
def test_an_escaped_file_name_is_no_windows_path(log):
    assert cleaned(log) == log.replace("\\", "")


@pytest.mark.parametrize(
    "typed",
    [
        "$ conda list",
        "(fold) $ pip list",
        "(base) ada@box:~/work$ pip list",
        "[root@box work]# pip list",
        "ada@mac work % pip list",
        "bash-5.1# pip list",
        "PS C:\\work> pip list",
        "(env) C:\\work>pip list",
        ">>> import torch",
    ],
)
def test_a_prompt_does_not_continue_the_line_before(typed):
    error = "ImportError: /env/_C.so: undefined symbol: cudaGraphLaunch, version libcudart.so.11.0"
    error = error.replace("/env", "/env".ljust(124 - len(error), "v"))  # as wide as a console
    assert cleaned(f"{error}\nmore") == f"{error}more"
    assert cleaned(f"{error}\n{typed}").split("\n")[0] == error


def cleaned(log):
    return clean(log, lambda end, start: False)[0]


def test_a_windows_path_is_no_repr():
    path = r"C:\new\torch\nOps.dll"
    assert explain(f'[WinError 126] Error loading "{path}" or one').findings[0].target == path


def test_symbol_broken_anywhere():
    log, expected = LOGS["python"], gist(explain(LOGS["python"]))
    start = log.index(MANGLED_CHECK)
    for at in range(start + 1, start + len(MANGLED_CHECK)):
        assert gist(explain(f"{log[:at]}\n{log[at:]}")) == expected, at


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ('Verweis auf nicht aufgelöstes externes Symbol ""{}" ({})" in Funktion "main".', "cp850"),
        ('无法解析的外部符号 "{}" ({})，函数 main 中引用了该符号', "gbk"),  # noqa: RUF001
        ('未解決の外部シンボル "{}" ({}) が関数 main で参照されました', "cp932"),
        ('ссылка на неразрешенный внешний символ "{}" ({}) в функции main', "cp866"),
    ],
)
def test_msvc_in_another_language(words, encoding):
    message = words.format("int __cdecl at::get_num_threads(void)", "?get_num_threads@at@@YAHXZ")
    report = from_bytes(f"demo.obj : error LNK2019: {message}\r\n".encode(encoding))
    assert gist(report) == gist(explain(LOGS["msvc"]))


@pytest.mark.parametrize("log", LOGS)
@pytest.mark.parametrize("form", ["crlf", "cut at 72"])
def test_in_the_middle_of_a_long_log(log, form):
    noise = "".join(f"[{n}/9000] Compiling the source file {n}: 0 errors\n" for n in range(30_000))
    assert len(noise) > sift.WHOLE
    text = FORMS[form](noise + LOGS[log] + noise[:400_000])
    assert gist(explain(text)) == gist(explain(LOGS[log]))


@pytest.mark.parametrize("line", ["c++ -c a.cpp", "done", "Aborted (core dumped)", "i = 3"])
def test_the_next_line_is_not_taken_for_more_of_a_symbol(line):
    log = LOGS["python"].rpartition("make:")[0]
    assert explain(log + line) == explain(log)


def test_a_flood_of_one_error_hides_no_other():
    flood = "".join(f"a.o: undefined reference to `mine_{n}()'\n" for n in range(40_000))
    codes = [finding.code for finding in explain(flood + LOGS["cmake"] + flood).findings]
    assert codes == ["cmake-torch-not-found", "undefined-symbol"]


def test_every_wording_has_a_phrase_to_be_found_by():
    for wordings in messages.wordings().whole.values():
        for wording in wordings:
            assert min(map(len, phrases(wording))) > (2 if wording.startswith("(?#") else 4), (
                wording
            )


@pytest.mark.parametrize("log", LOGS)
def test_fuzz_logs(tmp_path, log):
    def read(path):
        with open(path, "rb") as file:
            from_bytes(file.read())

    command = "c++ -std=c++17 a.o -Wl,--whole-archive libc10.a -L/x/torch/lib -ltorch -o app\n"
    fuzz.survives(read, (command + LOGS[log]).encode(), tmp_path / "log")
