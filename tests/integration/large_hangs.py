"""The first line of a verdict has the cause, in real servers and clusters. Healthy ones raise no alarm."""

import contextlib
import http.client
import json
import socket
import threading
import time
from pathlib import Path

import pytest
from hangs import judge, judge_until
from harness import on, wait_until
from test_progress import POOLS
from test_requests import NEW
from test_watch import finish, incidents, watch

TORCH = "3.12+pytorch-cpu"
DASK = "3.12+distributed"
DUMPS = 40


def serve(lab, *command):
    """Starts a server on a socket that is passed in, and gives it with its port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = [str(word).format(listener.fileno()) for word in command]
        server = lab.spawn(lab.python, "-m", *arguments, pass_fds=[listener.fileno()], stderr=None)
        return server, listener.getsockname()[1]


def get(port, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read()


@contextlib.contextmanager
def requests_to(port, path, clients):
    sockets = [socket.create_connection(("127.0.0.1", port)) for _ in range(clients)]
    with contextlib.ExitStack() as stack:
        for client in map(stack.enter_context, sockets):
            client.send(f"GET {path} HTTP/1.1\r\nHost: shop\r\n\r\n".encode())
        yield


@on(POOLS)
def test_an_exhausted_pool_whose_holders_wait_for_a_stuck_service(lab):
    service = lab.start("""
        from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
        class Payments(BaseHTTPRequestHandler):
            def do_GET(self): ask_the_bank()
        def ask_the_bank(): time.sleep(1e6)
        server = ThreadingHTTPServer(("127.0.0.1", 0), Payments)
        ready(port=server.server_port)
        server.serve_forever()
    """)
    (lab.folder / "shop.py").write_text(f"""
import http.client, sqlalchemy, support
engine = sqlalchemy.create_engine(
    "sqlite:///shop.db", poolclass=sqlalchemy.QueuePool, pool_size=2, max_overflow=0, pool_timeout=1000)
def checkout(environ, respond):
    with engine.begin():
        payments = http.client.HTTPConnection("127.0.0.1", {service.truth["port"]})
        payments.request("GET", "/")
        payments.getresponse()
""")
    server, port = serve(lab, "gunicorn", "--bind", "fd://{}", "--threads", 8, "shop:checkout")
    wait_until(lambda: Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text())
    with requests_to(port, "/", 8):
        dump = judge_until(lab, lambda dump: "6 threads wait for a connection" in dump["first"], "-s", "-p", server.pid)
    assert dump["first"].startswith(f"Process {service.pid}: Stuck for") and "in ask_the_bank" in dump["first"]
    assert "SQLAlchemy's pool" in dump["first"] and "in checkout" in dump["verdict"]["lines"][1]


TRAINING = """
    import torch, torch.distributed as dist, torch.multiprocessing
    class Images(torch.utils.data.Dataset):
        def __len__(self): return 1000
        def __getitem__(self, index):
            if {stuck_loader} and os.environ["RANK"] == "2" and index == 3: time.sleep(1e6)
            return torch.ones(4)
    def sum_gradients(batch): dist.all_reduce(batch)
    def save_checkpoint(): dist.barrier()
    def train(rank):
        os.environ.update(RANK=str(rank), GLOO_SOCKET_IFNAME="lo")
        dist.init_process_group("gloo", f"file://{{os.getcwd()}}/store", rank=rank, world_size=4)
        for step, batch in enumerate(torch.utils.data.DataLoader(Images(), num_workers=1)):
            if step == 3 and rank == 0: ready()
            if {skips} and step == 3 and rank == 2: save_checkpoint()
            else: sum_gradients(batch)
    if __name__ == "__main__": torch.multiprocessing.start_processes(train, nprocs=4, start_method="fork")
"""


@on(TORCH)
@pytest.mark.parametrize(
    ("skips", "cause"), [(True, "in save_checkpoint"), (False, "in Images.__getitem__")], ids=["skips", "loader"]
)
def test_one_of_four_ranks(lab, skips, cause):
    job = lab.start(TRAINING.format(skips=skips, stuck_loader=not skips))
    dump = judge_until(lab, lambda dump: cause in dump["first"] and dump["status"] == "suspect", "-s", "-p", job.pid)
    assert dump["first"].startswith("Rank 2 (process ") and dump["first"].endswith("in sum_gradients")


CLUSTER = """
    import distributed
    def parse(number):
        for step in range(200_000): number += step % 7
        return number
    def download(): time.sleep(1e6)
    if __name__ == "__main__":
        client = distributed.Client(n_workers=3, threads_per_worker=2, dashboard_address=None, host="127.0.0.1")
        client.gather(client.map(parse, range(20)))
        ready()
        {job}
"""


@on(DASK)
def test_a_stuck_dask_worker(lab):
    cluster = lab.start(CLUSTER.format(job="client.submit(download).result()"))
    dump = judge_until(lab, lambda dump: dump["status"] == "suspect", "-s", "--pid", cluster.pid)
    assert "Stuck for" in dump["first"] and "in download" in dump["first"]


SHOP = """
import fastapi, flask, support, time
def render(): return str(sum(number % 7 for number in range(50_000)))
wsgi, asgi = flask.Flask("shop"), fastapi.FastAPI()
@wsgi.get("/")
@asgi.get("/")
def index():
    time.sleep(0.005)
    return render()
@wsgi.get("/export")
def export(): time.sleep(1e6)
"""
GUNICORN = "gunicorn", "--bind", "fd://{}", "--workers", 3, "--log-level", "error"


@on(NEW)
def test_a_worker_that_is_killed_for_its_time_out(lab):
    (lab.folder / "shop.py").write_text(SHOP)
    server, port = serve(lab, *GUNICORN, "--timeout", 3, "shop:wsgi")
    get(port, "/")
    watcher = watch(lab, server.pid)
    with requests_to(port, "/export", 1):
        (incident,) = finish(lab, watcher)
    assert incident["reason"] == "death" and "was ended for its time-out" in incident["summary"]
    assert "in GET /export waits in a sleep, at shop.py" in incident["summary"]


@on(NEW)
def test_a_worker_that_retires_after_a_long_request(lab):
    (lab.folder / "shop.py").write_text(SHOP.replace("time.sleep(1e6)", "return str(time.sleep(1.5))"))
    server, port = serve(lab, *GUNICORN, "--timeout", 30, "--max-requests", 1, "shop:wsgi")
    get(port, "/")
    watcher = watch(lab, server.pid)
    get(port, "/export")
    time.sleep(2)
    assert finish(lab, watcher, 0) == []


def test_a_large_process_that_takes_a_while_to_die(lab):
    target = lab.start("rows = b'x' * (6 << 30)\nready(), block()")
    watcher = watch(lab, target.pid)
    time.sleep(1)
    target.kill()
    assert watcher.wait(60) == 0
    assert [(incident["reason"], incident["signal"]) for incident in incidents(lab)] == [("death", 9)]


def assert_always_healthy(lab, pid, at_least):
    judge_until(lab, lambda dump: len(dump["processes"]) >= at_least, "-s", "--pid", pid)
    for _ in range(DUMPS):
        dump = judge(lab, "-s", "--pid", pid)
        assert dump["status"] == "healthy" and dump["first"].startswith("No sign of a hang"), dump["text"]
        assert "Unlike" not in dump["text"], json.dumps(dump["verdict"], indent=1)


@on(NEW)
@pytest.mark.parametrize("clients", [0, 6], ids=["idle", "busy"])
@pytest.mark.parametrize(
    "command",
    [
        (*GUNICORN, "shop:wsgi"),
        (*GUNICORN, "--threads", 4, "shop:wsgi"),
        ("uvicorn", "--fd", "{}", "--workers", 3, "--log-level", "error", "shop:asgi"),
    ],
    ids=["gunicorn", "gunicorn with threads", "fastapi"],
)
def test_a_healthy_server(lab, command, clients):
    (lab.folder / "shop.py").write_text(SHOP)
    server, port = serve(lab, *command)
    get(port, "/")
    time.sleep(3)
    done = threading.Event()

    def load():
        while not done.is_set():
            get(port, "/")

    threads = [threading.Thread(target=load) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        assert_always_healthy(lab, server.pid, 4)
    finally:
        done.set()
        for thread in threads:
            thread.join()


@on(NEW)
@pytest.mark.parametrize("jobs", [0, 10**6], ids=["idle", "busy"])
def test_a_healthy_celery(lab, jobs):
    target = lab.start(f"""
        import celery
        app = celery.Celery(broker="memory://")
        app.conf.broker_transport_options = {{"polling_interval": 0.02}}
        @app.task(name="resize")
        def resize(number): return sum(step % 7 for step in range(100_000 + number))
        def submit():
            for number in range({jobs}): resize.delay(number), time.sleep(0.02)
        @celery.signals.worker_ready.connect
        def start(**_): spawn("client", submit), os.write(1, b"{{}}\\n")
        app.Worker(concurrency=3, quiet=True, loglevel="error").start()
    """)
    assert_always_healthy(lab, target.pid, 4)


@on(DASK)
@pytest.mark.parametrize(
    "job",
    ["block()", "for start in range(0, 10**9, 50): client.gather(client.map(parse, range(start, start + 50)))"],
    ids=["idle", "busy"],
)
def test_a_healthy_dask(lab, job):
    assert_always_healthy(lab, lab.start(CLUSTER.format(job=job)).pid, 4)
