"""The server in the pictures: three routes of Django in eight threads, of which one keeps a lock for too long."""

import random
import sys
import threading
import time

import django  # type: ignore[import-not-found]
from django.conf import settings  # type: ignore[import-not-found]
from django.core.handlers.wsgi import WSGIHandler  # type: ignore[import-not-found]
from django.http import HttpRequest, HttpResponse  # type: ignore[import-not-found]
from django.template import Context, Engine  # type: ignore[import-not-found]
from django.test import RequestFactory  # type: ignore[import-not-found]
from django.urls import path  # type: ignore[import-not-found]

PAGE = Engine().from_string("{% for order in orders %}<li>{{ order.id }} {{ order.name|title }}</li>{% endfor %}")
stock = threading.Lock()


def list_orders(request: HttpRequest) -> HttpResponse:
    orders = [{"id": number, "name": f"order {number}"} for number in range(300)]
    return HttpResponse(PAGE.render(Context({"orders": orders})))


def ask_supplier() -> None:
    time.sleep(random.choice([0.02, 0.04, 0.3]))


def restock(request: HttpRequest) -> HttpResponse:
    with stock:
        ask_supplier()
    return HttpResponse("restocked")


def checkout(request: HttpRequest) -> HttpResponse:
    with stock:
        order = random.randrange(1000)
    return HttpResponse(str(order))


def serve(url: str, pause: float) -> None:
    end = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        application(RequestFactory().get(url).environ, lambda *_: None)
        time.sleep(pause * random.random())


urlpatterns = [path("orders", list_orders), path("checkout", checkout), path("restock", restock)]
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["testserver"])
django.setup()
application = WSGIHandler()
for number, load in enumerate([("/orders", 0.02)] * 2 + [("/checkout", 0.05)] * 4 + [("/restock", 0.2)] * 2):
    threading.Thread(target=serve, args=load, name=f"worker-{number}").start()
