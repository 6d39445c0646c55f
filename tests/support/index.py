"""A package index on the loopback address, with made-up wheels that link the real torch."""

import base64
import hashlib
import io
import json
import re
import sys
import tarfile
import threading
import time
import zipfile
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.support import native, sites

TAG = f"cp{sys.version_info[0]}{sys.version_info[1]}"
FITS = "_ZN2at15get_num_threadsEv"
"""Every release has it."""
UP_TO_2_9 = "_ZNO3c106IValue8toTensorEv"
FROM_2_15 = "_ZN3c109ExtraMetaD1Ev"


def extension(folder, symbol, *libraries):
    """The bytes of an extension `_C` that needs the symbol, and these libraries."""
    folder.mkdir(parents=True)
    stubs = [native.build(folder / n, "int nothing;", f"-Wl,-soname,{n}") for n in libraries]
    source = f'void used(void) __asm__("{symbol}"); void (*use)(void) = used;'
    link = ("-Wl,--no-as-needed", f"-L{native.TORCH}/lib", "-ltorch_cpu", "-lc10", *stubs)
    return sites.extension(folder / "_C.so", source, *link).read_bytes()


def wheel(name, version, binary=None, requires=(), more=None, tag=None, level=None):
    """The file name and bytes of a wheel."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    tag = tag or (f"{TAG}-{TAG}-manylinux_2_17_x86_64" if binary else "py3-none-any")
    needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files = {
        f"{module}/__init__.py": "import torch\nfrom . import _C\n" if binary else "",
        **({f"{module}/_C.so": binary} if binary else {}),
        **(more or {}),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, compresslevel=level) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return f"{module}-{version}-{tag}.whl", data.getvalue()


def source(name, version, setup):
    """The file name and bytes of a source release."""
    data, member = io.BytesIO(), tarfile.TarInfo(f"{name}-{version}/setup.py")
    member.size = len(setup)
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(setup.encode()))
    return f"{name.replace('-', '_')}-{version}.tar.gz", data.getvalue()


class Index(ThreadingHTTPServer):
    """Its attributes say how it behaves, and may change between requests."""

    daemon_threads = etags = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/simple"
        self.files, self.listed = {}, {}
        self.ranges, self.as_json, self.metadata = True, False, False
        self.password, self.status, self.delay = None, None, 0
        self.user = "user"
        self.troubles = {}
        """By a part of a path: what the next requests get. `drop`, `cut`, or a status."""
        self.retry_after, self.suffix_status = None, None
        self.tls, self.hosts, self.logins = None, set(), []
        """As a proxy, it answers for every host itself, and for HTTPS with this context."""
        self.asked = []
        """The paths, except where one byte was asked for, to see whether a file has changed."""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, file, *, yanked=False, sha256=None, **fields):
        """`fields` are those of a JSON page, such as `upload_time`."""
        name, data = file
        self.files[name] = data
        entry = {"filename": name, "url": f"../../files/{name}", "yanked": yanked}
        entry["hashes"] = {"sha256": sha256 or hashlib.sha256(data).hexdigest()}
        entry |= {key.replace("_", "-"): value for key, value in fields.items()}
        self.listed.setdefault(name.partition("-")[0].replace("_", "-"), []).append(entry)

    def wheels_asked(self):
        return {path.rpartition("/")[2] for path in self.asked if path.endswith(".whl")}

    def handle_error(self, request, client_address):
        """A client that gives up is what some tests are about."""


class _Handler(BaseHTTPRequestHandler):
    trouble = None

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as tunnel:
            _Handler(tunnel, self.client_address, self.server)
        self.close_connection = True

    def do_GET(self):
        self.path = re.sub(r"^http://[^/]*", "", self.path)
        self.server.hosts.add(self.headers["Host"])
        self.server.logins.append(self.headers["Authorization"])
        index, name = self.server, unquote(self.path.rstrip("/").rpartition("/")[2])
        if self.headers["Range"] != "bytes=0-0":
            index.asked.append(self.path)
        time.sleep(index.delay)
        secret = "Basic " + base64.b64encode(f"{index.user}:{index.password}".encode()).decode()
        refused = index.password is not None and self.headers["Authorization"] != secret
        coming = (left for part, left in index.troubles.items() if part in self.path and left)
        self.trouble = next(coming, [None]).pop(0)
        if self.trouble == "drop":
            return
        if isinstance(self.trouble, int):
            self._send(b"", self.trouble)
        elif index.status or refused:
            self._send(b"", index.status or 401)
        elif index.suffix_status and "=-" in (self.headers["Range"] or ""):
            self._send(b"", index.suffix_status)
        elif self.path.startswith("/simple/") and name in index.listed:
            self._page(index.listed[name])
        elif name.endswith(".whl.metadata"):
            with zipfile.ZipFile(io.BytesIO(index.files[name.removesuffix(".metadata")])) as zipped:
                self._send(zipped.read(next(n for n in zipped.namelist() if "METADATA" in n)))
        elif name in index.files:
            self._file(index.files[name])
        else:
            self._send(b"", 404)

    def _page(self, entries):
        index = self.server
        if index.as_json:
            files = [{**entry, "core-metadata": index.metadata} for entry in entries]
            name = unquote(self.path.rstrip("/").rpartition("/")[2])
            page = json.dumps({"meta": {"api-version": "1.0"}, "name": name, "files": files})
            self._send(page.encode(), kind="application/vnd.pypi.simple.v1+json")
            return
        links = (
            f'<a href="{e["url"]}#sha256={e["hashes"]["sha256"]}"'
            f"{' data-yanked=x' if e['yanked'] else ''}>{e['filename']}</a>"
            for e in entries
        )
        self._send(f"<!DOCTYPE html>{''.join(links)}".encode(), kind="text/html")

    def _file(self, data):
        asked = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"] or "")
        if not asked or not self.server.ranges:
            self._send(data)
            return
        start = int(asked[1]) if asked[1] else max(len(data) - int(asked[2]), 0)
        part = data[start : int(asked[2]) + 1 if asked[1] and asked[2] else None]
        self._send(part, 206, span=f"bytes {start}-{start + len(part) - 1}/{len(data)}")

    def _send(self, data, status=200, kind="application/octet-stream", span=None):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        if self.server.etags and (file := self.server.files.get(self.path.rpartition("/")[2])):
            self.send_header("ETag", f'"{zlib.crc32(file)}"')
        if self.trouble == 429 and self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        if span:
            self.send_header("Content-Range", span)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data[: len(data) // 2] if self.trouble == "cut" else data)
