"""Arguments and local variables."""

import re

from harness import ALL, name_of, named, on


def locals_of(activity, function):
    (frame,) = (frame for frame in activity["frames"] if name_of(frame["function"]) == function)
    return frame["locals"]


@on(*ALL)
def test_values_read_like_their_repr(lab):
    target = lab.start(r"""
        def outer():
            free = "from outside"
            def show(argument, captured, *rest, **options):
                small, zero, negative, big, huge = 250, 0, -7, -(2 ** 70), 10 ** 300 + 1
                half, whole, tiny, large, endless = 0.5, 3.0, 1e-7, 1e16, float("-inf")
                imaginary, nothing, yes, no = 1.5 - 2j, None, True, False
                latin, wide, astral, awkward = "Zoë", "Жук", "𝔘", "it's\n\t\x1b\\\udcff"
                both_quotes, data, array = "'\"", b"a\x00\xff'", bytearray(b"xy")
                nested, single, table = [1, ("two", [3.0]), {}], (1,), {"k": [None], 2: b""}
                one, none, frozen, kind = {1}, set(), frozenset({"a"}), int
                deleted = table[3] = 3
                del deleted, table[3]
                ready(wanted={name: repr(value) for name, value in locals().items()})
                block(free, (lambda: captured)())
            show(1, "in a cell", 2, flag=True)
        outer()
    """)
    assert locals_of(lab.dump(target.pid, "--locals")["threads"][0], "show") == target.truth["wanted"]
    assert not any("locals" in frame for frame in lab.dump(target.pid)["threads"][0]["frames"])


@on("3.8", "3.11", "3.12", "3.14", "3.14t", "3.15")
def test_values_are_bounded_and_secrets_are_masked(lab):
    target = lab.start("""
        import asyncio, collections
        class Account:
            def __init__(self): self.api_key, self.holder, self.me = "hunter" + "2", "ann", self
        class Point:
            __slots__ = ("x", "unset")
            def __init__(self): self.x = 1
        async def charge(password, accessToken):
            account, point, counts = Account(), Point(), collections.Counter(a=1)
            blob, many, vast, deep, loop = "x" * 10 ** 7, list(range(10 ** 5)), 1 << 10 ** 6, [[[[[1]]]]], []
            wide = [["y" * 150] * 9] * 9
            loop.append(loop)
            settings = {"db": {"PASSWORD": password}, "url": f"postgres://ann:{password}@db/shop", "token": None}
            headers = [(b"authorization", password.encode()), (b"host", b"shop")]
            command, name, value = ["psql", "--password", password, "shop"], "Cookie", password
            short, setting, n_tokens = ["mysql", "-p" + password], {"name": "DB_PASSWORD", "value": password}, 5
            await asyncio.sleep(1e6)
        spawn("reporter", report_when_settled)
        asyncio.run(charge("hunter" + "2", "hunter" + "2"))
    """)
    seen = locals_of(named(lab.dump(target.pid, "--locals")["tasks"], "Task-1"), "charge")
    assert seen.pop("account").startswith("Account(api_key=<masked>, holder='ann', me=<Account at 0x")
    assert len(seen["wide"]) == 401 and seen.pop("wide").endswith("…")
    assert seen == {
        "password": "<masked>",
        "accessToken": "<masked>",
        "point": "Point(x=1)",
        "counts": "Counter({'a': 1})",
        "blob": f"'{'x' * 200}'… (10,000,000 characters)",
        "many": "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, … 99,990 more]",
        "vast": "<int of 1,000,001 bits>",
        "deep": "[[[[...]]]]",
        "loop": "[[...]]",
        "settings": "{'db': {'PASSWORD': <masked>}, 'url': 'postgres://ann:<masked>@db/shop', 'token': None}",
        "command": "['psql', '--password', <masked>, 'shop']",
        "short": "['mysql', '-p<masked>']",
        "setting": "{'name': 'DB_PASSWORD', 'value': <masked>}",
        "n_tokens": "5",
        "name": "'Cookie'",
        "value": "<masked>",
        "headers": "[(b'authorization', <masked>), (b'host', b'shop')]",
    }
    text = lab.run("dump", "--pid", target.pid, "-l")[0]
    assert "hunter2" not in text and "point = Point(x=1)" in text
    assert "password = 'hunter2'" in lab.run("dump", "--pid", target.pid, "-l", "--show-secrets")[0]


@on("3.9", "3.12", "3.14")
def test_locals_of_a_running_thread_are_from_one_instant(lab):
    target = lab.start("""
        def turn(number):
            text, pair = str(number), [number, number]
            for _ in range(300):
                pass
        ready()
        for number in range(1000, 10 ** 12):
            turn(number)
    """)
    frames = [frame for _ in range(20) for frame in lab.dump(target.pid, "-l", "--blocking")["threads"][0]["frames"]]
    whole = [frame["locals"] for frame in frames if "pair" in frame["locals"]]
    assert whole
    for seen in whole:
        assert (seen["text"], seen["pair"]) == (f"'{seen['number']}'", f"[{seen['number']}, {seen['number']}]")


@on("3.9", "3.12", "3.14", "3.14t")
def test_a_running_thread_shows_its_steady_locals_and_no_wrong_one(lab):
    target = lab.start("""
        def retry(order):
            number, text = 1000, "1000"
            ready()
            while True:
                number += 1
                text = str(number) + "." + str(number)
        retry({"id": 7})
    """)
    for _ in range(20):
        seen = locals_of(lab.dump(target.pid, "-l")["threads"][0], "retry")
        assert seen["order"] == "{'id': 7}"
        assert re.fullmatch(r"<changing>|'1000'|'(\d+)\.\1'", seen["text"])
        assert re.fullmatch(r"<changing>|\d+", seen["number"])


@on(*ALL)
def test_a_named_tuple_has_its_fields_named_and_masked(lab):
    target = lab.start("""
        import collections, typing, urllib.parse
        class Url(typing.NamedTuple):
            user: str
            password: str
        class Replica(Url): pass
        def connect(url, replica, point, parts): report_when_settled(point=repr(point))
        secret, Point = "hunter" + "2", collections.namedtuple("Point", "x y")
        connect(Url("ann", secret), [Replica("bo", secret)], Point(1, 2), urllib.parse.urlsplit(f"db://a:{secret}@h/p"))
    """)
    assert locals_of(lab.dump(target.pid, "--locals")["threads"][0], "connect") == {
        "url": "Url(user='ann', password=<masked>)",
        "replica": "[Replica(user='bo', password=<masked>)]",
        "point": target.truth["point"],
        "parts": "SplitResult(scheme='db', netloc='a:<masked>@h', path='/p', query='', fragment='')",
    }


@on("3.12+sqlalchemy")
def test_the_url_of_sqlalchemy_is_masked(lab):
    target = lab.start("""
        import sqlalchemy
        def connect(url): report_when_settled()
        connect(sqlalchemy.make_url("postgresql://ann:hunter" + "2@db/shop"))
    """)
    url = locals_of(lab.dump(target.pid, "--locals")["threads"][0], "connect")["url"]
    assert url.startswith("URL(drivername='postgresql', username='ann', password=<masked>, host='db', port=None")


@on("3.9", "3.11", "3.14")
def test_code_that_names_more_variables_than_its_frame_has(lab):
    target = lab.start("""
        import ctypes
        def narrow(first, second): max(first, second, first, second, key=block)
        code, names = narrow.__code__, ("first", "second", *(f"extra{number}" for number in range(60_000)))
        words = (ctypes.c_size_t * (type(code).__basicsize__ // 8)).from_address(id(code))
        if sys.version_info < (3, 11):
            words[list(words).index(id(code.co_varnames))] = id(names)
        else:
            words[list(words).index(id(code.co_filename)) - 2] = id(names)
        spawn("worker", narrow, 1, 2)
        report_when_settled()
    """)
    worker = named(lab.dump(target.pid, "--locals")["threads"], "worker")
    assert locals_of(worker, "narrow") == {"first": "1", "second": "2"}
