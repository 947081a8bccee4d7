"""A WSGI application that keeps busy, and answers with its process id."""

import os

from support import work


def handle_request():
    work(0.02)
    return str(os.getpid()).encode()


def application(environment, start_response):
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [handle_request()]
