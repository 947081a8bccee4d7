"""`dump --heap`. The truth is `sys.getsizeof`, and what the program has built."""

import json

import pytest
from harness import ALL, named, on, status_of
from test_cores import SMALL, dump, gcore
from test_memory import PANDAS

SECRET = "hunter77314159"


def heap_of(lab, target):
    return lab.dump(target.pid, "--heap")["heap"]


def holders(heap):
    return {holder["path"]: holder for holder in heap["holders"]}


KINDS = """
    import array, collections, functools, io, queue
    def fresh(count, width=2000): return [str(number).rjust(width, "é") for number in range(count)]
    class Slotted:
        __slots__ = ("rows", "__weakref__")
    class Text(str): pass
    def closure(rows): return lambda: rows
    def suspended(rows): yield
    sizes = {}
    def plant(name, holder, *parts):
        globals()[name] = holder
        sizes[name] = sum(map(sys.getsizeof, [holder, *parts]))
    for make in list, tuple, set, frozenset, collections.deque, dict.fromkeys:
        rows = fresh(500)
        plant(make.__name__.upper(), make(rows), *rows)
    plant("BYTES", b"x" * 1_000_001), plant("BYTEARRAY", bytearray(b"x" * 1_000_002)), plant("WIDE", "𝄞" * 250_003)
    plant("ASCII", "x" * 1_000_004), plant("ARRAY", array.array("d", range(125_005))), plant("INTEGER", 7 << 8_000_000)
    rows = [number + 0.5 for number in range(30_000)] + [number << 40 for number in range(1, 30_000)]
    plant("NUMBERS", rows, *rows)
    rows = fresh(500); plant("CLOSURE", closure(rows), rows, *rows)
    rows = fresh(500); plant("GENERATOR", suspended(rows), rows, *rows)
    rows = fresh(500); plant("PARTIAL", functools.partial(print, rows), rows, *rows)
    rows = fresh(500); plant("ORDERED", collections.OrderedDict.fromkeys(rows), *rows)
    rows = fresh(500); plant("SLOTTED", Slotted(), rows, *rows); SLOTTED.rows = rows
    rows = fresh(500); plant("TEXT", Text("abc"), rows, *rows); TEXT.rows = rows
    rows = fresh(512); plant("QUEUE", queue.SimpleQueue(), rows, *rows); any(map(QUEUE.put, rows))
    plant("EDITED", io.StringIO("x" * 250_000), bytes(1_000_000))
    plant("WRITTEN", io.StringIO(), "x" * 1_000_000); WRITTEN.write("x" * 1_000_000)
    del rows
    ready(sizes=sizes), block()
"""


@on(*ALL)
def test_each_kind_of_object_has_the_size_that_python_gives_it(lab):
    target = lab.start(KINDS)
    heap = heap_of(lab, target)
    for name, size in target.truth["sizes"].items():
        held = sum(each["bytes"] for each in heap["holders"] if each["path"].split(".")[:2] == ["__main__", name])
        # `sys.getsizeof` does not see how much room the text of a `StringIO` has to spare.
        assert held == pytest.approx(size, rel={"ORDERED": 0.03, "WRITTEN": 0.26}.get(name, 0.002)), name
    assert {"__main__.SLOTTED.rows", "__main__.TEXT.rows"} <= holders(heap).keys()
    assert heap["missed"] == 0
    resident = int(status_of(target.pid)["RssAnon"].split()[0]) << 10
    assert heap["bytes"] + heap["unexplained_bytes"] == heap["resident_bytes"] == pytest.approx(resident, rel=0.02)


SHOP = f"""
    import types
    class Order:
        def __init__(self, number): self.note = "{SECRET}" * 20 + str(number)
    class Shop:
        def __init__(self):
            self.recent = {{f"{SECRET}{{number}}": Order(number) for number in range(20_000)}}
            self.tenants = {{"{SECRET}": types.SimpleNamespace(rows=bytes(b"x" * 3_000_000))}}
            self.tokens = types.SimpleNamespace({SECRET}=b"y" * 2_000_000)
    class Link:
        registry = [b"z" * 1_500_000]
        def __init__(self, rest): self.rest, self.text = rest, "w" * 100 + str(id(self))
    SHOP, CHAIN = Shop(), None
    vars(SHOP.recent["{SECRET}7"])
    for _ in range(5000): CHAIN = Link(CHAIN)
    ready(), block()
"""


def check_shop(heap):
    assert named(heap["types"], "__main__.Order")["count"] == 20_000
    assert named(heap["types"], "__main__.Link")["count"] == 5000
    found = holders(heap)
    assert heap["holders"][0] == found["__main__.SHOP.recent"] and heap["holders"][0]["type"] == "dict"
    assert heap["holders"][0]["count"] >= 60_001
    for path, size in ("SHOP.tenants[*].rows", 3e6), ("SHOP.tokens", 2e6), ("Link.registry", 1.5e6):
        assert found[f"__main__.{path}"]["bytes"] == pytest.approx(size, rel=0.01)
    assert found["__main__.CHAIN.rest"]["count"] >= 2 * 4999
    assert SECRET not in json.dumps(heap)


@on(*ALL)
def test_holders_are_paths_of_names_without_a_key_or_a_value(lab):
    check_shop(heap_of(lab, lab.start(SHOP)))


def test_attributes_that_are_named_after_keys_are_not_shown(lab):
    keys = ["sk_live_" + "abcdefghijklmnopqrstuvWx", "ghp_" + "ABCDEFGHIJKLMNOPQRSTUV", "qHzTbWkRmXvLpNcYdFsJ"]
    names = ["recentOrdersByCustomer", "HTTP_CONNECTION_POOLS", "größe", "sha256_cache"]
    target = lab.start(f"""
        import types
        USERS = types.SimpleNamespace(**{{name: bytes(b"x" * 2_000_000) for name in {keys + names!r}}})
        ready(), block()
    """)
    found = holders(heap_of(lab, target))
    assert {path for path in found if "USERS." in path} == {f"__main__.USERS.{name}" for name in names}
    assert found["__main__.USERS"]["bytes"] == pytest.approx(6e6, rel=0.01)


@on("3.9", "3.14")
def test_a_core_file(lab):
    heap = dump(lab, gcore(lab, lab.start(SHOP, **SMALL).pid), "--heap")["heap"]
    check_shop(heap)
    assert heap["resident_bytes"] is heap["unexplained_bytes"] is None


def test_the_text_names_the_holder_first_and_a_saved_dump_keeps_it(lab):
    target = lab.start(SHOP)
    text = lab.run("dump", "--heap", "--pid", target.pid)[0]
    assert text.partition("\n\n")[0].endswith(" MiB: __main__.SHOP.recent") and SECRET not in text
    (lab.folder / "saved.json").write_text(lab.run("dump", "--heap", "--json", "--pid", target.pid)[0])
    assert (
        lab.run("dump", "--merge", "saved.json")[0].partition("The heap of")[2]
        == text.partition("The heap of")[2]
        != ""
    )
    assert "heap" not in lab.dump(target.pid)


@on("3.8", "3.11", "3.13", "3.14t", "3.15")
def test_locals_of_threads_and_tasks(lab):
    target = lab.start("""
        import asyncio
        def load():
            rows = [b"x" * 5_000_000]
            block()
        async def handle():
            buffer = bytearray(30_000)
            await asyncio.sleep(1e6)
        async def main(): await asyncio.gather(*(handle() for _ in range(100)))
        spawn("loader", load), spawn("loop", asyncio.run, main())
        report_when_settled()
    """)
    first, second = heap_of(lab, target)["holders"][:2]
    assert first["path"] == f"load().rows, a local of thread loader ({lab.folder}/app.py)"
    assert second["path"] == f"handle().buffer, a local of 100 tasks ({lab.folder}/app.py)"
    assert [first["bytes"], second["bytes"]] == pytest.approx([5e6, 3e6], rel=0.01)


@on("3.8", "3.11", "3.13", "3.14t", "3.15")
def test_the_list_of_a_loop_that_no_variable_names(lab):
    target = lab.start("""
        def load(): return [bytes(1000) for _ in range(6000)]
        def job():
            for row in load(): block()
        spawn("worker", job)
        report_when_settled(empty=sys.getsizeof(b""))
    """)
    heap = heap_of(lab, target)
    first = heap["holders"][0]
    assert first["path"] == f"job().<temporary>, a local of thread worker ({lab.folder}/app.py)"
    assert first["bytes"] == pytest.approx(6000 * (1008 + target.truth["empty"]), rel=0.01) and heap["missed"] == 0


@on("3.9", "3.14")
def test_garbage_that_no_root_reaches(lab):
    target = lab.start("""
        import gc
        gc.disable()
        cycle = [b"x" * 9_000_000]
        cycle.append(cycle)
        del cycle
        ready(), block()
    """)
    first = heap_of(lab, target)["holders"][0]
    assert "garbage" in first["path"] and 9e6 < first["bytes"] < 1e7


@on(PANDAS)
def test_numpy_s_buffers_count_once(lab):
    target = lab.start("""
        import numpy
        VIEWS = [numpy.ones((1000, 1000), order="F")[index:] for index in (1,)] * 2
        VIEWS.append(VIEWS[0].T)
        NAMES = numpy.array([str(number) * 200 for number in range(1000, 6000)], dtype=object)
        ready(names=NAMES.nbytes + sum(map(sys.getsizeof, NAMES))), block()
    """)
    found = holders(heap_of(lab, target))
    assert found["__main__.VIEWS"]["bytes"] == pytest.approx(8e6, rel=0.001)
    assert found["__main__.NAMES"]["bytes"] == pytest.approx(target.truth["names"], rel=0.001)


@on(PANDAS)
def test_nothing_is_said_of_unexplained_memory_if_objects_are_not_resident(lab):
    heap = heap_of(lab, lab.start("import numpy\nZEROS = numpy.zeros(100_000_000)\nready(), block()"))
    assert heap["resident_bytes"] < 8e8 < heap["bytes"] and heap["unexplained_bytes"] is None


@on("3.9", "3.14", "3.14t")
def test_each_item_of_a_cache_that_turns_over_is_counted_or_missed(lab):
    target = lab.start("""
        import itertools
        class Entry: __slots__ = ()
        CACHE = {number: Entry() for number in range(300_000)}
        ready()
        for number in itertools.count():
            CACHE[number + 300_000] = Entry()
            del CACHE[number]
    """)
    heaps = [heap_of(lab, target) for _ in range(8)]
    counted = sum(each["count"] for heap in heaps for each in heap["types"] if each["name"] == "__main__.Entry")
    # An entry goes unnoticed if a newer one has taken its address.
    assert counted > 0 and counted + sum(heap["missed"] for heap in heaps) > 0.7 * 8 * 300_000


@on("3.9", "3.12", "3.14", "3.14t")
def test_a_heap_that_changes_as_it_is_read(lab):
    target = lab.start("""
        class Lasting: pass
        class Brief: pass
        LASTING, CHANGING = [Lasting() for _ in range(50_000)], {}
        ready()
        while True:
            CHANGING.update((number, [Brief(), str(number) * 50]) for number in range(20_000))
            CHANGING.clear()
    """)
    heaps = [heap_of(lab, target) for _ in range(5)]
    for heap in heaps:
        assert named(heap["types"], "__main__.Lasting")["count"] == 50_000
        assert holders(heap)["__main__.LASTING"]["count"] == 50_001
        assert heap["bytes"] < 60e6
    assert any(heap["missed"] > 0 for heap in heaps)
