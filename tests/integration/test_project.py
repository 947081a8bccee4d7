"""The installed package, the build's scripts, and what the tests themselves rely on."""

import hashlib
import re
import subprocess
from pathlib import Path

import check_layers
from harness import BUILD

ROOT = Path(__file__).parents[2]


def test_the_example_builds_against_the_installed_library(lab):
    for arguments in (
        ["--install", BUILD, "--prefix", "prefix"],
        ["-S", ROOT / "examples/library", "-B", "example", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={lab.folder}/prefix"],
        ["--build", "example"],
    ):
        subprocess.run(["cmake", *arguments], cwd=lab.folder, check=True)
    target = lab.start("spawn('worker', block); report_and_block()")
    worker = target.truth["threads"]["worker"]
    frames = "".join(f"  {function} {file}:{line}\n" for function, file, line in worker["frames"])

    out = lab.spawn("example/print_stacks", target.pid).communicate()[0]
    assert out.startswith(f"CPython {target.truth['version']}\nMainThread {target.pid}\n")
    assert out.endswith(f"worker {worker['tid']}\n{frames}")
    assert "no process 4194303" in lab.spawn("example/print_stacks", 4194303).communicate()[1]
    assert "block" in lab.spawn("prefix/bin/pystack-sample", "dump", "-p", target.pid).communicate()[0]


def test_the_layer_check_finds_each_kind_of_fault(tmp_path, capsys):
    (tmp_path / "python").mkdir()
    (tmp_path / "python/walker.cpp").write_text(
        '#include "base/text.h"\n#include "cli/commands/record.h"\n'
        "#include <sys/ptrace.h>\nif (version.minor_number() > 9)\n"
    )
    assert check_layers.main(tmp_path) == 1
    assert [line.split(":")[1] for line in capsys.readouterr().out.splitlines()] == ["2", "3", "4"]


def test_the_layer_check_keeps_every_test_for_a_system_in_platform(tmp_path, capsys):
    lines = [
        "#if defined(__aarch64__) || _MSC_VER > 1900  // Not on Linux.",
        "#ifndef _WIN64",
        "  #  elif defined(__x86_64__) && \\\n TARGET_OS_MAC",
        "#if __has_include(<mach/mach.h>)",
        "#ifdef SOME_ALIAS_OF_OURS",
        "#endif",
    ]
    for folder in ("platform", "target"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "file.h").write_text("\n".join(lines))
    assert check_layers.main(tmp_path) == 1
    found = [line.split(":")[:2] for line in capsys.readouterr().out.splitlines()]
    assert found == [[str(tmp_path / "target/file.h"), number] for number in "2356"]


def test_assets_are_the_same_with_the_line_ends_of_windows(tmp_path):
    def embedded(line_end):
        (tmp_path / "asset.js").write_text(text, encoding="utf-8", newline=line_end)
        options = ["-DINPUT=asset.js", "-DOUTPUT=asset.cpp", "-DHEADER=asset.h", "-DNAME=kAsset", "-DDIGEST=ON"]
        subprocess.run(["cmake", *options, "-P", ROOT / "cmake/embed.cmake"], cwd=tmp_path, check=True)
        return (tmp_path / "asset.cpp").read_text()

    text = 'a("${b};\\\\");\n\n[c, "…"];\n'
    source = embedded("\r\n")
    assert source == embedded("\n")
    assert bytes.fromhex("".join(re.findall(r"\\x(..)", source))) == text.encode()
    assert hashlib.sha256(text.encode()).hexdigest() in source


def test_the_layer_check_finds_headers_that_msvc_lacks(tmp_path, capsys):
    for folder in ("image", "image/macho", "image/pe"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "names.cpp").write_text("#include <cxxabi.h>\n")
    assert check_layers.main(tmp_path) == 1
    found = [line.split(":")[0] for line in capsys.readouterr().out.splitlines()]
    assert found == [str(tmp_path / "image/names.cpp"), str(tmp_path / "image/pe/names.cpp")]


def test_the_sampled_programs_and_their_forks_open_themselves_under_yama(lab):
    script = lab.script("os.wait() if os.fork() else None")
    strace = lab.spawn("strace", "-f", "-o", "calls", "-e", "trace=prctl", lab.python, script)
    assert strace.wait(60) == 0
    callers = re.findall(r"(\d+) +prctl\(PR_SET_PTRACER, PR_SET_PTRACER_ANY", (lab.folder / "calls").read_text())
    assert len(set(callers)) == 2
