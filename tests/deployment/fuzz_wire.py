"""Fuzzes the wire decoder. It needs the `fuzz` extra.

python -m tests.deployment.fuzz_wire -max_total_time=60
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["pushsa_agent"]):
    from tests.deployment.test_wire import MESSAGES, assert_decodes_or_refuses, wire

with tempfile.TemporaryDirectory() as corpus:
    for number, message in enumerate(MESSAGES):
        Path(corpus, str(number)).write_bytes(wire.encode(message))
    atheris.Setup([*sys.argv, corpus], assert_decodes_or_refuses)
    atheris.Fuzz()
