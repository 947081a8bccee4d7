"""Routes, jobs and tests, on the two latest major versions of each library."""

import json
import re
import socket
import urllib.request

import pytest
from harness import PROGRAMS, SERVERS, name_of, named, on, wait_until
from tags import record_tags, shares

NEW = "3.13+django=6+flask=3+fastapi+starlette=1+celery=5+pytest=9+pytest-xdist+gunicorn+uvicorn"
OLD = "3.10+django=5+flask=2+fastapi+starlette=0+pytest=8+pytest-xdist+gunicorn+uvicorn"
OLD_CELERY = "3.8+celery=4"
SECRET = "77314159"


def routes_in_dump(process):
    return {each["route"] for each in process["threads"] + process["tasks"] if "route" in each}


def assert_routes(lab, target, expected, *flags):
    """Every handler is blocked in the function that `expected` names, for a URL that holds `SECRET`."""
    summary = lab.run("--pid", target.pid, "-d", 0.2, "-o", "saved.pb.gz", "-o", "saved.trace.json", *flags)[1]
    stacks = lab.report("saved.pb.gz", "--group", "route")
    for function, route in expected.items():
        assert shares(stacks, "route", function) == {route: 100}, function
    assert any(route in summary for route in expected.values())
    assert SECRET not in summary + str(stacks) + (lab.folder / "saved.trace.json").read_text()
    assert routes_in_dump(lab.dump(target.pid)) >= set(expected.values())


@on(NEW, OLD)
def test_flask(lab):
    target = lab.start(f"""
        import flask
        app, shop = flask.Flask("app"), flask.Blueprint("shop", "shop", url_prefix="/shop")
        @shop.route("/orders/<int:number>", methods=["POST"])
        def pay(number): block()
        @app.route("/<path:rest>", methods=["X{SECRET}"])
        def other(rest): block()
        app.register_blueprint(shop)
        spawn("a", app.test_client().post, "/shop/orders/{SECRET}?token={SECRET}")
        spawn("b", lambda: app.test_client().open("/{SECRET}", method="X{SECRET}"))
        report_when_settled()
    """)
    assert_routes(lab, target, {"pay": "POST /shop/orders/<int:number>", "other": "OTHER /<path:rest>"})
    assert re.search(r'"a" in POST /shop/orders/<int:number>, waits', lab.run("dump", "--pid", target.pid)[0])
    assert re.search(
        r" a +sleep.* POST /shop/orders/<int:number>: block", lab.run("top", "-p", target.pid, "-d", 0.1)[0]
    )


@on(NEW)
def test_brief_requests_without_a_route_are_counted(lab):
    target = lab.start("""
        import flask, werkzeug.test
        app, environ = flask.Flask("app"), werkzeug.test.create_environ("/brief")
        app.route("/brief")(lambda: "ok")
        def serve():
            while True: app(dict(environ), lambda *status: None)
        ready()
        serve()
    """)
    stacks = record_tags(lab, "--pid", target.pid, "-d", 1, keys=["route"])
    lacking = sum(count for stack, count in stacks.items() if "route=" in stack and "wsgi_app" in map(name_of, stack))
    counted = int(re.search(r"Brief requests that count for no route.*: ([\d,]+)", stacks.summary)[1].replace(",", ""))
    assert 0 < counted <= lacking


DJANGO = f"""
    import asyncio, django, django.conf, django.test, django.urls as urls
    def synchronous(request, number): block()
    async def asynchronous(request, number): await asyncio.sleep(1e6)
    def by_wsgi(request, number): block()
    urlpatterns = [
        urls.path("api/", urls.include([urls.path("a/<number>", synchronous), urls.path("b/<number>", asynchronous)])),
        urls.re_path(r"^old/(\\d+)$", by_wsgi),
    ]
    django.conf.settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
    django.setup()
    spawn("wsgi", django.test.Client().put, "/old/{SECRET}")
    async def main():
        client = django.test.AsyncClient()
        await asyncio.gather(client.get("/api/a/{SECRET}"), client.post("/api/b/{SECRET}"))
    spawn("asgi", asyncio.run, main())
    report_when_settled()
"""


@on(NEW, OLD)
def test_django(lab):
    target = lab.start(DJANGO)
    assert_routes(lab, target, {"synchronous": "GET /api/a/<number>", "by_wsgi": r"PUT ^old/(\d+)$"})
    assert_routes(lab, target, {"asynchronous": "POST /api/b/<number>"}, "--tasks")


STARLETTE = f"""
    import asyncio, fastapi
    from starlette.applications import Starlette
    from starlette.routing import Mount, Route, WebSocketRoute
    api, router = fastapi.FastAPI(), fastapi.APIRouter(prefix="/v1")
    @router.get("/users/{{name}}")
    def in_a_thread(name): block()
    async def child(): await asyncio.sleep(1e6)
    def job(): block()
    @router.delete("/users/{{name}}")
    async def gathers(name): await asyncio.gather(child(), asyncio.create_task(asyncio.to_thread(job)))
    api.include_router(router)
    def plain(request): block()
    async def chats(websocket): await asyncio.sleep(1e6)
    app = Starlette(routes=[
        Mount("/api", api), WebSocketRoute("/chat/{{room}}", chats), Mount("", routes=[Route("/{{page}}", plain)])
    ])
    async def request(path, **scope):
        scope = dict(type="http" if scope else "websocket", path=path, headers=[], query_string=b"", **scope)
        await app(scope, asyncio.Event().wait, print)
    async def main():
        await asyncio.gather(
            request("/api/v1/users/{SECRET}", method="GET"), request("/api/v1/users/{SECRET}", method="DELETE"),
            request("/{SECRET}", method="HEAD"), request("/chat/{SECRET}"),
        )
    spawn("loop", asyncio.run, main())
    report_when_settled()
"""


@on(NEW, OLD)
def test_starlette_and_fastapi(lab):
    target = lab.start(STARLETTE)
    removal = "DELETE /api/v1/users/{name}"
    assert_routes(lab, target, {"in_a_thread": "GET /api/v1/users/{name}", "plain": "HEAD /{page}", "job": removal})
    report = lab.run("report", "saved.pb.gz")[0]
    assert "HEAD /{page} *\n" in report and "--tasks times it" in report
    assert_routes(lab, target, {"child": removal, "chats": "WEBSOCKET /chat/{room}"}, "--tasks")


@on(NEW, OLD_CELERY)
def test_celery(lab):
    target = lab.start(f"""
        import celery
        app = celery.Celery(broker="memory://")
        @app.task(name="mail.send")
        def send(address):
            ready()
            block()
        send.delay("{SECRET}")
        app.Worker(pool="solo", quiet=True, redirect_stdouts=False).start()
    """)
    assert shares(record_tags(lab, "--pid", target.pid, "-d", 0.1, keys=["job"]), "job", "send") == {"mail.send": 100}
    assert named(lab.dump(target.pid)["threads"], "MainThread")["job"] == "mail.send"


@on(NEW, OLD_CELERY)
def test_the_workers_of_celery_without_a_job_are_idle(lab):
    target = lab.start("""
        import celery, celery.signals
        celery.signals.worker_ready.connect(lambda **_: ready(), weak=False)
        app = celery.Celery(broker="memory://")
        app.Worker(pool="prefork", concurrency=2, quiet=True, redirect_stdouts=False).start()
    """)
    flags = ["--pid", target.pid, "-s", "-d", 0.3]
    wait_until(lambda: shares(record_tags(lab, *flags, keys=["state"]), "state")["idle"] > 95, 10)


@on(SERVERS)
def test_the_steps_of_a_greenlet_are_not_taken_for_calls(lab):
    target = lab.start("""
        import gevent
        def handle(number):
            for _ in range(10): gevent.sleep(0.02), work(0.002)
        ready()
        for number in range(10**6): gevent.spawn(handle, number).join()
    """)
    flags = ["--pid", target.pid, "-d", 1, "--focus", "handle", "-o", "saved.pb.gz"]
    assert not re.search(r"\b([3-9]|\d\d+) .* ms  handle \(", lab.run(*flags)[1])
    assert int(re.search(r"\D(\d+) ms  handle \(", lab.run(*flags, "--tasks")[1])[1]) >= 100


@on(NEW, OLD)
def test_pytest_with_xdist_and_fixtures(lab):
    (lab.folder / "test_shop.py").write_text(
        "import pytest, support\n"
        "@pytest.fixture\n"
        "def database():\n"
        "    support.work(0.1)\n"
        "def test_cart(database): pass\n"
        f"@pytest.mark.parametrize('url', ['db://shop:{SECRET}@host'])\n"
        "def test_price(url): support.work(0.1)\n"
    )
    summary = lab.run("-s", "-o", "saved.pb.gz", "--", lab.python, "-m", "pytest", "-q", "-n", 1)[1]
    stacks = lab.report("saved.pb.gz", "--group", "test")
    assert shares(stacks, "test", "database") == {"test_shop.py::test_cart": 100}
    assert shares(stacks, "test", "test_price") == {"test_shop.py::test_price[db://shop:<masked>@host]": 100}
    assert re.search(r"(?m) 1 +\d+ ms +\d+ ms +\d+ ms  test_shop.py::test_cart$", summary)
    assert "bin/" not in summary.split("your line")[1].split("own")[0]


@pytest.mark.alone
@on(NEW)
def test_a_django_shop_under_gunicorn_gives_up_its_three_faults(lab):
    """The summary names the N+1 query and the endpoint that keeps the GIL, and one more command the lock."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        database = lab.start("django_shop_database.py")
        options = ["--threads", 8, "--bind", f"fd://{listener.fileno()}", "django_shop:application"]
        environment = {"HOME": str(lab.folder), "DATABASE_PORT": str(database.truth["port"])}
        gunicorn = lab.python, lab.python.with_name("gunicorn")
        server = lab.spawn(*gunicorn, *options, env=environment, pass_fds=[listener.fileno()], stderr=None)
        assert urllib.request.urlopen(url + "/orders", timeout=30).status == 200
    lab.start("django_shop_clients.py", SHOP=url)

    summary = lab.run("--pid", server.pid, "-s", "-d", 6, "-o", "shop.pb.gz")[1]
    source = (PROGRAMS / "django_shop.py").read_text().splitlines()

    def line(function, comment):
        (number,) = (number for number, text in enumerate(source, 1) if text.endswith(comment))
        return rf"{function} \(django_shop.py:{number}\)"

    query, hog, lock = (
        line("orders", "# N+1"),
        line("render_pdf", "# Keeps the GIL"),
        line("checkout", "# Under the lock"),
    )
    assert re.search(rf"(?m)^GET /orders waits .*for I/O, (\d+% of that )?in {query}", summary), summary
    assert re.search(rf"(?m)^GET /\S+ waits .*for the GIL, (\d+% of that )?held by {hog}", summary), summary
    assert "idle samples" in summary and "--slower-than" in summary

    slow = lab.run("report", "shop.pb.gz", "--slower-than", "400ms")[0]
    assert re.search(rf"(?m)^POST /checkout/<int:number> waits \d+% of its time for a lock, .*held by {lock}", slow), (
        slow
    )

    lab.run("report", "shop.pb.gz", "-o", "shop.firefox.json")
    threads = json.loads((lab.folder / "shop.firefox.json").read_text())["threads"]
    markers = {thread["stringArray"][name] for thread in threads for name in thread["markers"]["name"]}
    assert markers >= {"GET /orders", "GET /invoice.pdf", "POST /checkout/<int:number>"}
