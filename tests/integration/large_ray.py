"""Ray's own profiling code, with a link named py-spy on its PATH."""

import json
import os
import xml.etree.ElementTree as ElementTree

from harness import SAMPLER, Stacks, on

PROGRAM = """
    import asyncio, subprocess
    from ray.dashboard.modules.reporter.profile_manager import CpuProfilingManager

    worker = subprocess.Popen([sys.executable, "-c", "import support; support.ready(); support.work()"], stdout=-1)
    worker.stdout.readline()
    manager = CpuProfilingManager("profiles")

    async def main():
        results = {f"dump {native}": await manager.trace_dump(worker.pid, native=native) for native in (False, True)}
        for format in "flamegraph", "raw", "speedscope":
            has_worked, content = await manager.cpu_profile(worker.pid, format=format, duration=1.5)
            results[format] = has_worked, content.decode() if has_worked else content
        worker.kill()
        worker.wait()
        results["gone"] = await manager.trace_dump(worker.pid)
        print(json.dumps(results))

    asyncio.run(main())
"""


@on("3.12+ray-default")
def test_ray_gets_a_dump_and_each_profile(lab):
    (lab.folder / "bin").mkdir()
    (lab.folder / "bin/py-spy").symlink_to(SAMPLER)
    ray = lab.spawn(lab.python, lab.script(PROGRAM), env={"PATH": f"{lab.folder}/bin:{os.environ['PATH']}"})
    out, err = ray.communicate(timeout=120)
    assert ray.returncode == 0, err
    results = json.loads(out)
    has_worked, message = results.pop("gone")
    assert not has_worked
    assert "Check that the process is running" in message
    assert all(has_worked for has_worked, _ in results.values()), results
    texts = {name: text for name, (_, text) in results.items()}
    assert "    work (support.py:" in texts["dump False"]
    assert "    work (support.py:" in texts["dump True"]
    assert "(libc.so.6)" in texts["dump True"] or "libc_start" in texts["dump True"]
    assert "work (support.py:" in "".join(ElementTree.fromstring(texts["flamegraph"]).itertext())
    assert 100 <= Stacks.parse(texts["raw"]).holding("work") <= 150
    assert "pystack-sample" in json.loads(texts["speedscope"])["exporter"]
