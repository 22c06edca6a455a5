"""The bundled examples. The first line of each file says what it shows."""

from pathlib import Path

from pushsa.errors import InputError, suggestion

FOLDER = Path(__file__).resolve().parent


def names() -> list[str]:
    return sorted(file.stem for file in FOLDER.glob("*.toml"))


def path(name: str) -> Path:
    if name not in names():
        raise InputError(f"there is no example `{name}`. {suggestion(name, names())}")
    return FOLDER / f"{name}.toml"


def about(name: str) -> str:
    return path(name).read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
