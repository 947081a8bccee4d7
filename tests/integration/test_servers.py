"""Debian's own servers, under load on loopback."""

import http.client
import shutil
import signal
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import PROGRAMS, name_of, wait_until

pytestmark = pytest.mark.alone


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def ask(port):
    """The pid of the worker that answered, or None."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", "/")
        return int(connection.getresponse().read())
    except ConnectionError:
        return None
    finally:
        connection.close()


def assert_each_worker_is_present(lab, server, port, count):
    workers = set()

    def load():
        with ThreadPoolExecutor(8) as clients:
            workers.update(filter(None, clients.map(ask, [port] * 80)))
        return len(workers) == count

    wait_until(load)
    sampler = lab.spawn_sampler("-s", "-t", "--pid", server.pid)
    workers.clear()
    wait_until(load)
    sampler.send_signal(signal.SIGINT)
    assert sampler.wait(10) == 0
    serving = {stack[0] for stack in lab.recorded() if "handle_request" in map(name_of, stack)}
    assert serving == {f"process {pid}" for pid in workers}


def test_gunicorn(lab, port):
    server = lab.spawn("/usr/bin/gunicorn", "--workers", 4, "--bind", f"127.0.0.1:{port}", "web_app")
    assert_each_worker_is_present(lab, server, port, 4)


def test_uwsgi(lab, port):
    options = ["--plugin", "python3", "--master", "--processes", 2, "--threads", 2, "--disable-logging"]
    server = lab.spawn(
        "/usr/bin/uwsgi",
        *options,
        "--http-socket",
        f"127.0.0.1:{port}",
        "--module",
        "web_app",
        env={"PATH": "/usr/bin"},
    )
    assert_each_worker_is_present(lab, server, port, 2)


def test_mod_wsgi(lab, port):
    """It runs the application in a subinterpreter, on threads that C code made."""
    with tempfile.TemporaryDirectory() as folder:  # One that the server's own user can reach.
        Path(folder).chmod(0o777)
        for name in ("web_app.py", "support.py"):
            shutil.copy(PROGRAMS / name, folder)
        modules = [
            f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so"
            for name in ("mpm_event", "authz_core", "wsgi")
        ]
        settings = f"""
            ServerName localhost
            Listen 127.0.0.1:{port}
            User nobody
            Group nogroup
            PidFile {folder}/pid
            ErrorLog {folder}/log
            WSGISocketPrefix {folder}/socket
            WSGIDaemonProcess app processes=2 threads=2 python-path={folder}
            WSGIProcessGroup app
            WSGIScriptAlias / {folder}/web_app.py
        """
        Path(folder, "httpd.conf").write_text("\n".join(modules) + settings)
        server = lab.spawn(
            "/usr/sbin/apache2", "-DFOREGROUND", "-d", folder, "-f", "httpd.conf", env={"PATH": "/usr/bin"}
        )
        assert_each_worker_is_present(lab, server, port, 2)
