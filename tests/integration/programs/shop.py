"""A web service with a way to hang for each server. `/ready` answers at once."""

import asyncio
import socket
import threading
import time

pool = asyncio.Semaphore(2)
database = socket.create_server(("127.0.0.1", 0))  # It never answers.
stock, ledger, both = threading.Lock(), threading.Lock(), threading.Barrier(2)


async def query():
    async with pool:
        reader, writer = await asyncio.open_connection(*database.getsockname())
        await reader.readline()


def resize_image():
    time.sleep(1e6)


async def asgi(scope, receive, send):
    if scope["path"] == "/orders":
        await query()
    if scope["path"] == "/upload":
        resize_image()
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body"})


def buy():
    with stock:
        both.wait()
        with ledger:
            pass


def refund():
    with ledger:
        both.wait()
        with stock:
            pass


def report():
    with stock:
        socket.create_connection(database.getsockname()).recv(1)


def wsgi(environ, start_response):
    {"/buy": buy, "/refund": refund, "/report": report, "/upload": spin}.get(environ["PATH_INFO"], int)()
    start_response("200 OK", [])
    return []


def spin():
    while True:
        pass
