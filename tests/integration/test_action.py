"""The scripts of action.yml, with a local mock of the releases. The action itself needs GitHub."""

import functools
import hashlib
import http.server
import os
import platform
import re
import shutil
import subprocess
import threading

import pytest
from harness import BUILD
from manual import code_block
from viewers import ROOT

ACTION = (ROOT / "action.yml").read_text()
VERSION = re.search(r"project\(\w+ VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
JOB = "from time import sleep\ndef parse(): sleep({})\ndef render(): sleep({})\nparse(); render()\n"


def run_step(lab, name, context, cwd=".", **variables):
    """Runs a step as the runner does: each `${{ }}` is a key of `context`, or an input's default."""
    step = ACTION.partition(f"- name: {name}")[2].partition("\n    - ")[0]
    defaults = re.findall(r'(?m)^  ([\w-]+):\n    description: .*\n    default: "?(.*?)"?$', ACTION)
    context = {**{f"inputs.{key}": value for key, value in defaults}, **context}
    (lab.folder / "temp").mkdir(exist_ok=True)
    environment = {
        **os.environ,
        **{key: context[source] for key, source in re.findall(r"(\w+): \$\{\{ (\S+) }}", step)},
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_PATH": str(lab.folder / "path"),
        "GITHUB_STEP_SUMMARY": str(lab.folder / "summary"),
        "RUNNER_TEMP": str(lab.folder / "temp"),
        **variables,
    }
    command = ["bash", "-eo", "pipefail", "-c", re.search(r"run: '(.*)'", step)[1]]
    return subprocess.run(command, cwd=lab.folder / cwd, env=environment, capture_output=True, text=True, timeout=300)


def test_the_guide_s_job_fits_the_action(tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    (tmp_path / ".github/workflows").mkdir(parents=True)
    job = re.sub(r"OWNER/pystack-sample@\S+", "./", code_block("guides/regressions.md", "yaml"))
    for text, status in (job, 0), (job.replace("run:", "walk:"), 1):
        (tmp_path / ".github/workflows/job.yml").write_text(text)
        assert subprocess.run(["actionlint"], cwd=tmp_path).returncode == status
    assert f"pystack-sample@v{VERSION}" in code_block("guides/regressions.md", "yaml")


@pytest.mark.parametrize("fault", [None, "checksum", "download"])
def test_a_release_is_installed_only_if_it_has_its_checksum(lab, fault):
    release = lab.folder / f"site/some/where/releases/download/v{VERSION}"
    release.mkdir(parents=True)
    name, program = f"pystack-sample-linux-{platform.machine()}", b"#!/bin/sh\necho released\n"
    (release / "SHA256SUMS").write_text(f"{'0' * 64}  other.whl\n{hashlib.sha256(program).hexdigest()}  {name}\n")
    if fault != "download":
        (release / name).write_bytes(program + b"#" * (fault == "checksum"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=lab.folder / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        context = {"github.action_repository": "some/where"}
        done = run_step(lab, "Install", context, GITHUB_SERVER_URL=url, PATH="/usr/bin:/bin")
        server.shutdown()
    if fault:
        assert done.returncode == 1
        assert re.search(f"::error::.*{fault}", done.stdout)
        assert not (lab.folder / "path").exists()
    else:
        assert done.returncode == 0, done.stderr
        assert subprocess.check_output([f"{(lab.folder / 'path').read_text().strip()}/pystack-sample"]) == b"released\n"


@pytest.fixture
def compare(lab):
    """In a shallow clone, as actions/checkout leaves it, of a project whose last commit makes `parse` slow."""

    def git(*arguments):
        command = ["git", "-C", lab.folder / "origin", "-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output([*command, *arguments], text=True).strip()

    (lab.folder / "origin").mkdir()
    git("init", "-q")
    for text in JOB.format(0.02, 0.3), "\n" + JOB.format(0.3, 0.02):
        (lab.folder / "origin/job.py").write_text(text)
        git("add", ".")
        git("commit", "-qm", "Change the job")
    git("clone", "-q", "--depth", "1", (lab.folder / "origin").as_uri(), lab.folder / "checkout")
    # A real environment takes seconds to get its pip, which this project does not need.
    (lab.folder / "bin").mkdir()
    (lab.folder / "bin/python3").write_text(f'#!/bin/sh\nexec {lab.python} "$@" --without-pip\n')
    (lab.folder / "bin/python3").chmod(0o755)

    def run(**inputs):
        inputs = {"run": "python job.py", "base": git("rev-parse", "HEAD^"), **inputs}
        context = {f"inputs.{key.replace('_', '-')}": value for key, value in inputs.items()}
        return run_step(lab, "Record", context, "checkout", PATH=f"{lab.folder}/bin:{BUILD}:{os.environ['PATH']}")

    return run


@pytest.mark.alone
def test_a_regression_fails_the_job_and_its_summary_names_the_line(lab, compare):
    done = compare(install='echo "$VIRTUAL_ENV" > env', run='test "$(cat env)" = "$VIRTUAL_ENV"; python job.py')
    assert done.returncode == 1, done.stdout + done.stderr
    summary = (lab.folder / "summary").read_text()
    assert re.match(r"\*\*regressed\*\*: `parse \(job\.py\)` went from (?!0\.0%).*sleep\(0\.3\)", summary)
    runs = [f"{side}-{run}.html" for side in ("base", "head") for run in "1234"]
    assert sorted(os.listdir(lab.folder / "temp/pystack-sample-profiles")) == sorted([*runs, "diff.html", "diff.md"])
    assert os.listdir(lab.folder / "temp") == ["pystack-sample-profiles"]
    assert not (lab.folder / "checkout/.git/worktrees").exists()


def test_the_limit_and_quoted_flags_reach_the_gate(lab, compare):
    done = compare(runs="1", fail_over="100", record_flags="--label 'a=b c'", diff_flags="--where 'a=b c'")
    assert done.returncode == 0, done.stdout + done.stderr
    assert (lab.folder / "summary").read_text().startswith("**")


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"base": "0" * 40}, "no earlier commit"),
        ({"base": "no-such-branch"}, "Cannot fetch no-such-branch"),
        ({"runs": "x"}, "a count above zero"),
        ({"record_flags": "--bogus"}, '"record-flags"'),
        ({"diff_flags": "--focus 'b"}, '"diff-flags" has a quote'),
        ({"install": "false"}, '"install" failed at the base'),
        ({"run": "python gone.py"}, '"run" failed at the base'),
    ],
)
def test_a_fault_is_named_and_is_not_a_regression(compare, inputs, words):
    done = compare(**inputs)
    assert done.returncode == 2
    assert re.search(f"::error::.*{words}", done.stdout)
