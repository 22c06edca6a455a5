"""Finding the bundled examples. The first line of each file says what it shows."""

from pathlib import Path

from pushsa_agent.errors import InputError, suggestion

FOLDER = Path(__file__).resolve().parent.with_name("examples")


def names() -> list[str]:
    return sorted(file.stem for file in FOLDER.glob("*.toml"))


def path(name: str) -> Path:
    """Of an experiment, or of a module such as trimmed.py."""
    files = {file.stem: file for file in FOLDER.glob("*.toml")}
    files |= {file.name: file for file in FOLDER.glob("[a-z]*.py")}
    if name not in files:
        raise InputError(f"there is no example `{name}`. {suggestion(name, sorted(files))}")
    return files[name]


def about(name: str) -> str:
    return path(name).read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
