"""What pushsa is measured by. `python -m benchmarks --help` lists the suites."""
