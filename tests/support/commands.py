"""Running the real command, and watching real processes."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pushsa.cli.app import app

ROOT = Path(__file__).resolve().parents[2]
PUSHSA = [sys.executable, "-P", "-m", "pushsa"]
CHROMIUM_OPTIONS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is not in ../shared/data; docs/accuracy.md says where it is from")
    return path


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*PUSHSA, *map(str, arguments)], **pipes | options)


def finish(process, code=0):
    """Wait for a command, and insist on its exit code."""
    try:
        out, err = process.communicate(timeout=150)
    finally:
        process.kill()
    assert process.returncode == code, f"exit {process.returncode}\n{out}\n{err}"
    return subprocess.CompletedProcess(process.args, code, out, err)


def command(*arguments, code=0, **options):
    return finish(start(*arguments, **options), code)


def command_json(*arguments, code=0, **options):
    return json.loads(command(*arguments, "--json", code=code, **options).stdout)


def wait_for(condition, timeout_s=90):
    """The first true value of condition()."""
    give_up_at = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "the condition never came true"
        time.sleep(0.02)
    return value


def invoke(*arguments, code=0):
    """The command within this process, which is quicker, for tests that need no other."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def invoke_json(*arguments, code=0):
    return json.loads(invoke(*arguments, "--json", code=code).stdout)


def program(name):
    if not (path := shutil.which(name)):
        pytest.skip(f"{name} is not installed; .ci/tools installs it")
    return path
