"""Real servers on loopback, made to hang by requests. Each verdict names the cause."""

import re
import socket

import pytest
from harness import SERVERS, wait_until


@pytest.fixture
def version():
    return SERVERS


@pytest.fixture
def hang(lab):
    """Starts a server, sends it the requests, and waits for a verdict that matches."""

    def hang(command, paths, pattern):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            arguments = command.format(listener.fileno()).split()
            server = lab.spawn(lab.python, "-m", *arguments, pass_fds=[listener.fileno()])
            for path in ["/ready", *paths]:
                clients.append(socket.create_connection(listener.getsockname(), timeout=20))
                clients[-1].sendall(f"GET {path} HTTP/1.1\r\nHost: shop\r\n\r\n".encode())
                assert path != "/ready" or b"200" in clients[-1].recv(100)
        verdicts = []
        try:
            wait_until(
                lambda: verdicts.append(lab.verdict("-s", "--pid", server.pid)) or re.match(pattern, verdicts[-1]), 10
            )
        finally:
            print(verdicts[-1])

    clients = []
    yield hang
    for client in clients:
        client.close()


UVICORN = "uvicorn --fd {} --loop uvloop --lifespan off shop:asgi"
GUNICORN = "gunicorn --bind fd://{} --timeout 0 shop:wsgi"


def test_uvicorn_on_an_exhausted_pool(hang):
    hang(
        UVICORN,
        ["/orders"] * 22,
        r"20 tasks wait for a semaphore held by 2 tasks, at shop.py:\d+ in query: async with pool:\n"
        r"  2 tasks wait in read.*, at shop.py:\d+ in query: await reader.readline\(\)",
    )


def test_uvicorn_with_a_handler_that_blocks_the_loop(hang):
    hang(
        UVICORN,
        ["/upload"],
        r"The event loop of MainThread is blocked: task Task-\d+ waits in a sleep, at shop.py:\d+ in resize_image",
    )


def test_gunicorn_threads_in_a_deadlock(hang):
    hang(
        GUNICORN + " --threads 4",
        ["/buy", "/refund"],
        r"(?s)Process \d+: Deadlock: \S+ → \S+ → \S+\n(?=.*in buy: with ledger:)(?=.*in refund: with stock:)",
    )


def test_a_gevent_worker_behind_a_lock(hang):
    hang(
        GUNICORN + " --worker-class gevent",
        ["/report"] * 6,
        r"Process \d+: 5 greenlets wait for a lock held by (greenlet .*), at shop.py:\d+ in report: with stock:\n"
        r"  \1 waits in recv on TCP socket to 127.0.0.1:\d+, from port \d+, at shop.py",
    )


def test_a_gevent_worker_that_never_switches(hang):
    hang(
        GUNICORN + " --worker-class gevent",
        ["/upload"],
        r"Process \d+: The event loop of \S+ is busy: \S+ runs, at shop.py:\d+ in spin",
    )
