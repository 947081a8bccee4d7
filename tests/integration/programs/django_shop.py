"""A Django application with three faults."""

import os
import random
import socket
import threading

import django.conf
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
from support import allow_any_reader  # noqa: F401

CELLS = random.sample(range(10**6), 150_000)
stock_lock = threading.Lock()
local = threading.local()


def database():
    """A query is a number of milliseconds, after which the answer comes."""
    if not hasattr(local, "file"):
        local.file = socket.create_connection(("127.0.0.1", os.environ["DATABASE_PORT"])).makefile("rwb", 0)
    return local.file


def orders(request):
    rows = []
    for _ in range(20):
        rows.append(database().write(b"3\n") and database().read(1))  # N+1
    return HttpResponse(rows)


def render_pdf():
    return sorted(CELLS)  # Keeps the GIL


def invoice(request):
    return HttpResponse(len(render_pdf()))


def checkout(request, number):
    with stock_lock:
        if number % 300 == 0:
            database().write(b"600\n") and database().read(1)  # Under the lock
    return HttpResponse()


urlpatterns = [path("orders", orders), path("invoice.pdf", invoice), path("checkout/<int:number>", checkout)]
django.conf.settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
application = get_wsgi_application()
