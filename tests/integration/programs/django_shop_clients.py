"""The customers of django_shop.py. When one checkout in 300 keeps the lock, three others wait for it."""

import itertools
import os
import time
import urllib.request

from support import block, ready, spawn

SHOP = os.environ["SHOP"]
numbers = itertools.count(200)


def repeat(path, pause, body=None):
    while True:
        urllib.request.urlopen(SHOP + path(), body).read()
        time.sleep(pause)


spawn("orders", repeat, lambda: "/orders", 0)
spawn("invoices", repeat, lambda: "/invoice.pdf", 0.04)
for _ in range(4):
    spawn("checkouts", repeat, lambda: f"/checkout/{next(numbers)}", 0.01, b"")
ready()
block()
