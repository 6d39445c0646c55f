"""Makers' sites under their real addresses, all served on the loopback address.

It is an HTTPS proxy with a certificate authority of its own. It answers every request itself, so
nothing leaves the machine. torchlink, pip and uv all reach it through `variables`.
"""

import hashlib
import json
import ssl
import threading
from http.server import ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

from tests.support import downloads, native
from tests.support.index import _Handler

_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "9000")


def _authority():
    def make(folder):
        folder.mkdir()
        files = ("-keyout", folder / "key.pem", "-out", folder / "cert.pem")
        usage = ("-addext", "keyUsage=critical,keyCertSign")
        _openssl("-subj", "/CN=torchlink tests", *usage, *files)

    return downloads.cached("certificates/authority", make)


def _certificate(host):
    def make(folder):
        folder.mkdir()
        signer = ("-CA", _authority() / "cert.pem", "-CAkey", _authority() / "key.pem")
        names = ("-addext", f"subjectAltName=DNS:{host}", "-addext", "basicConstraints=CA:FALSE")
        files = ("-keyout", folder / "key.pem", "-out", folder / "cert.pem")
        _openssl("-subj", f"/CN={host}", *signer, *names, *files)

    return downloads.cached(f"certificates/{host}", make)


def _openssl(*arguments):
    native.run(native.tool("openssl"), "req", "-x509", *_KEY, *arguments, ok=True)


class Internet(ThreadingHTTPServer):
    """Any address that was not put there answers 404."""

    daemon_threads = etags = True
    ranges = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Proxy)
        self.files, self.redirects, self.down, self.asked = {}, {}, set(), []
        self._links, self._releases = {}, {}
        proxy, trust = f"http://127.0.0.1:{self.server_port}", str(_authority() / "cert.pem")
        self.variables = {
            **dict.fromkeys(("HTTPS_PROXY", "https_proxy"), proxy),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
            **dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE"), trust),
        }
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def publish(self, page, folder, file, hashed=False):
        """Put a wheel in `folder`, and a link to it on `page`. Returns its address."""
        name, data = file
        url = f"{folder}/{quote(name)}"
        self.files[unquote(url)] = data
        fragment = f"#sha256={hashlib.sha256(data).hexdigest()}" if hashed else ""
        self._links.setdefault(page, []).append(f'<a href="{url}{fragment}">{name}</a><br>')
        self.files[unquote(page)] = "".join(["<!DOCTYPE html>", *self._links[page]]).encode()
        return url

    def release(self, repository, tag, file):
        """Add a wheel to a release on GitHub, whose downloads are redirected to another host."""
        name, data = file
        url = f"https://github.com/{repository}/releases/download/{tag}/{quote(name)}"
        digest = hashlib.sha256(data).hexdigest()
        self.redirects[unquote(url)] = f"https://release-assets.githubusercontent.com/{digest}"
        self.files[self.redirects[unquote(url)]] = data
        asset = {"name": name, "browser_download_url": url, "size": len(data)}
        tags = self._releases.setdefault(repository, {})
        tags.setdefault(tag, []).append({**asset, "digest": f"sha256:{digest}"})
        listing = [{"tag_name": tag, "assets": assets} for tag, assets in tags.items()]
        self.files[f"https://api.github.com/repos/{repository}/releases"] = json.dumps(
            listing
        ).encode()
        return url

    def hosts_asked(self):
        return {urlsplit(url).hostname for url in self.asked}

    def handle_error(self, request, client_address):
        """A client may hang up at any time."""


class _Proxy(_Handler):
    protocol_version = "HTTP/1.1"
    host = None

    def do_CONNECT(self):
        self.host = self.path.rpartition(":")[0]
        self.send_response(200)
        self.end_headers()
        context, folder = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), _certificate(self.host)
        context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
        self.request = context.wrap_socket(self.request, server_side=True)
        self.setup()
        self.close_connection = False

    def do_GET(self):
        server, url = self.server, unquote(f"https://{self.host}{urlsplit(self.path).path}")
        server.asked.append(url)
        if self.host in server.down:
            self._send(b"", 503)
        elif url in server.redirects:
            self.send_response(302)
            self.send_header("Location", server.redirects[url])
            self.send_header("Content-Length", "0")
            self.end_headers()
        elif url not in server.files:
            self._send(b"", 404)
        elif server.files[url].startswith((b"<", b"[")):
            self._send(server.files[url], kind="text/html")
        else:
            self._file(server.files[url])
