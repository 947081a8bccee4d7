"""Each file that packaging/release made, and each way to build from git, installed elsewhere and put to work."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import conda_tool
import interpreters
import pytest
from main_job import check_attaching, check_launching

ROOT = Path(__file__).parents[3]
RELEASE = ROOT / "build-static/release"
VERSION = re.search(r"project\(\w+ VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
COMPLETIONS = [
    "share/bash-completion/completions/pystack-sample",
    "share/fish/vendor_completions.d/pystack-sample.fish",
]
MANUALS = [*COMPLETIONS, "share/man/man1/pystack-sample.1", "share/zsh/site-functions/_pystack-sample"]
SECTION = """
import pstats, time, pystack_sample
def train_step():
    end = time.perf_counter() + 0.05
    while time.perf_counter() < end: pass
with pystack_sample.profile("step.html", "step.pstats") as run:
    train_step()
assert "train_step" in run.summary and pystack_sample.dump()["processes"]
print(*(row[3] for key, row in pstats.Stats("step.pstats").stats.items() if key[2] == "train_step"))
"""
NOTICES = "share/doc/pystack-sample/NOTICES"


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CCACHE_BASEDIR", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def run(*command, **env):
    return subprocess.check_output(list(map(str, command)), text=True, env={**os.environ, **env})


def released(pattern):
    (file,) = RELEASE.glob(pattern)
    return file


def assert_works(prefix, files):
    assert [file for file in files if not Path(prefix, file).stat().st_size] == []
    program = Path(prefix, "bin/pystack-sample").absolute()
    assert run(program, "--version") == f"pystack-sample {VERSION}\n"
    check_attaching(program)
    check_launching(program)


def assert_package_works(python):
    """Without the environment's folder on PATH."""
    seconds = sorted(float(run(python, "-c", SECTION, PATH="/usr/bin:/bin")) for _ in range(5))
    print(f"{python} saw {seconds} s of a section of 0.05 s")
    assert seconds[2] >= 0.045
    assert "train_step" in run(Path(python).with_name("pystack-sample"), "report", "step.html")
    assert Path(run(python, "-c", "import pystack_sample as p; print(*p.__path__, end='')"), "py.typed").exists()


def assert_magic_works():
    """A notebook whose kernel is the Python of `env`."""
    cells = ["%load_ext pystack_sample", "%%pystack\nimport time\ntime.sleep(0.2)"]
    command = ["env/bin/python", ROOT / "tests/integration/programs/notebook.py"]
    path = f"{Path('env/bin').absolute()}:/usr/bin:/bin"
    out = subprocess.check_output(command, input=json.dumps(cells).encode(), env={**os.environ, "PATH": path})
    _, (shown,) = json.loads(out)
    assert "in a sleep, in <module>" in shown["data"]["text/plain"]
    assert shown["data"]["text/html"].startswith("<iframe")


def make_env_with_jupyter():
    run(interpreters.python("3.13", "ipykernel", "nbclient", "pip"), "-m", "venv", "--system-site-packages", "env")


@pytest.fixture
def in_chroot():
    """The command that runs the static program in the folder `root`, which holds only it and /proc."""
    Path("root/proc").mkdir(parents=True)
    shutil.copy(released("pystack-sample-linux-*"), "root/pystack-sample")
    script = 'mount --rbind /proc root/proc && exec env -i "$(command -v chroot)" root /pystack-sample "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh"]


def test_the_static_program_is_small_and_needs_no_library():
    program = released("pystack-sample-linux-*")
    assert program.stat().st_size < 6_500_000
    headers = run("readelf", "--program-headers", "--dynamic", program)
    assert "LOAD" in headers
    assert "INTERP" not in headers
    assert "NEEDED" not in headers


def test_it_profiles_alone_in_a_chroot(in_chroot):
    check_attaching(*in_chroot)
    run(*in_chroot, "--pid", os.getpid(), "--duration", "1", "-o", "/out.html")
    assert "test_it_profiles_alone_in_a_chroot" in run(*in_chroot, "report", "/out.html", "-f", "collapsed", "-o", "-")
    assert sorted(os.listdir("root")) == ["out.html", "proc", "pystack-sample"]


def test_it_finds_the_caller_of_sudo_without_the_hosts_modules():
    Path("passwd").write_text("root:x:0:0::/root:/bin/sh\nada:x:4001:4002::/home/ada:/bin/sh\n")
    Path("group").write_text("own:x:4002:ada\nwith:x:4003:bob,ada\nwithout:x:4004:adam\n")
    script = 'mount --bind passwd /etc/passwd && mount --bind group /etc/group && exec "$@"'
    sampler = [released("pystack-sample-linux-*"), "-o", "out.folded", "--", "sh", "-c", "echo $HOME; id -u; id -G"]
    out = run("unshare", "--mount", "sh", "-c", script, "sh", *sampler, SUDO_UID="4001", SUDO_GID="4002")
    assert out == "/home/ada\n4001\n4002 4003\n"


def test_it_says_why_it_has_no_debuginfod():
    command = [released("pystack-sample-linux-*"), "dump", "--pid", str(os.getpid()), "--native", "--debuginfod"]
    refusal = subprocess.run(command, capture_output=True, text=True)
    assert refusal.returncode == 2
    assert "static program" in refusal.stderr


def test_the_notices_name_each_library_that_was_linked():
    archives = set(re.findall(r"(?m)^(/\S+\.a)\(", (ROOT / "build-static/pystack-sample.map").read_text()))
    packages = {run("dpkg-query", "--search", Path(archive).resolve()).partition(": ")[0] for archive in archives}
    sources = set(run("dpkg-query", "-W", "-f", "${source:Package}=${source:Version}\n", *packages).split())
    notices = released("NOTICES-*").read_text()
    assert any(source.startswith("elfutils=") for source in sources)
    assert sources <= set(re.findall(r"(?m)^=+ (\S+) =+$", notices))
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices


def test_the_tarball():
    run("tar", "-xf", released("*.tar.gz"), "--strip-components", "1")
    assert_works(".", [*MANUALS, NOTICES])


def test_the_deb():
    Path("root").mkdir()
    dpkg = ["dpkg", f"--root={Path('root').absolute()}", "--log=dpkg.log", "--path-include=*"]
    run(*dpkg, "--install", released("*.deb"))
    as_debian_has_them = ["share/man/man1/pystack-sample.1.gz", "share/zsh/vendor-completions/_pystack-sample"]
    assert_works("root/usr", [*COMPLETIONS, *as_debian_has_them, NOTICES, "share/doc/pystack-sample/copyright"])
    run(*dpkg, "--remove", "pystack-sample")
    assert os.listdir("root") == ["var"]


@pytest.mark.parametrize("version", [interpreters.MINORS[0], "3.14"])
def test_the_wheel(version):
    run(interpreters.python(version), "-m", "venv", "env")
    run("env/bin/pip", "install", "--no-index", "--find-links", RELEASE, "--only-binary", ":all:", "pystack-sample")
    assert_works("env", MANUALS)
    assert f"pystack_sample-{VERSION}.dist-info/licenses/NOTICES" in zipfile.ZipFile(released("*.whl")).namelist()
    assert_package_works("env/bin/python")


def test_the_wheel_in_a_notebook():
    make_env_with_jupyter()
    run("env/bin/pip", "install", "--no-index", released("*.whl"))
    assert_magic_works()


def test_the_conda_package(tmp_path):
    installer = conda_tool.find(interpreters.CACHE)
    run(installer, "create", "-qy", "-p", tmp_path / "env", "--override-channels", "-c", "conda-forge", "python=3.10")
    run(installer, "install", "-qy", "-p", tmp_path / "env", released("*.conda"), CONDA_PKGS_DIRS=f"{tmp_path}/cache")
    assert_works("env", [*MANUALS, NOTICES])
    assert_package_works("env/bin/python")


def test_cmake_builds_a_clone():
    run("git", "clone", "-q", ROOT.as_uri(), "clone")
    run("cmake", "-S", "clone", "--preset", "release", "-DPYSTACK_WERROR=ON")
    run("cmake", "--build", "clone/build")
    run("cmake", "--install", "clone/build", "--prefix", "prefix")
    run("cpack", "--config", "clone/build/CPackConfig.cmake", "-G", "DEB", "-B", ".")
    shutil.rmtree("clone")
    assert_works("prefix", [*MANUALS, "lib/libpystack_sample.so"])
    (deb,) = Path().glob("*.deb")
    assert "libdw1" in run("dpkg-deb", "--field", deb, "Depends")


def test_pip_builds_from_a_git_url():
    make_env_with_jupyter()
    pip = [interpreters.install("pip", *interpreters.PACKAGERS), "wheel", "--no-index", "--no-build-isolation"]
    # The folder and the flags are those of the other builds, whose objects the compiler cache has.
    run(*pip, "-C", "build-dir=build", "-C", "cmake.define.PYSTACK_WERROR=ON", f"git+{ROOT.as_uri()}", CXX="c++")
    run("env/bin/pip", "install", "--no-index", *Path().glob("*.whl"))
    assert_works("env", MANUALS)
    assert_package_works("env/bin/python")
    assert_magic_works()
