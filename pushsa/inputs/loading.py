"""From a TOML file, an example's name or a mapping, with overrides, to a validated experiment."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pushsa.inputs import examples
from pushsa.inputs.moving import follow_moves
from pushsa.inputs.schema import Experiment, NetworkKeys, Section
from pushsa.inputs.slots import file_slots
from pushsa_agent.errors import InputError, blaming, listing, suggestion
from pushsa_agent.readers.toml import parse_value, read_toml, shallow

ExperimentLike = Experiment | Mapping[str, Any] | str | os.PathLike[str]
Overrides = Mapping[str, Any]

_OTHER_ENDING = {"rounds": "stop", "stop": "rounds"}  # an override of one drops the other
_NETWORK_SOURCES = ("kind", "file", "arcs", "function")


def load_experiment(given: ExperimentLike, overrides: Overrides | None = None) -> Experiment:
    if isinstance(given, Experiment) and not overrides:
        return given
    folder = Path.cwd()
    if isinstance(given, Experiment):
        origin, values = given.origin, as_mapping(given)
    elif isinstance(given, Mapping):
        origin, values = "", as_mapping(shallow(given))
    else:
        origin, path = os.fspath(given), _find(given)
        folder, values = path.resolve().parent, read_toml(path)
        if path.name == "experiment.toml":
            follow_moves(values, path.parent)
        folder = Path.cwd() if folder == examples.FOLDER else folder
    with blaming(origin):
        _override(values, shallow(overrides or {}))
        shallow(values)
        try:
            experiment = Experiment.model_validate({"code": folder, **values}, context=folder)
        except ValidationError as error:
            raise InputError(explain(error)) from None
    experiment._origin = origin
    return experiment


def as_mapping(value: Any) -> Any:
    """A copy as nested dictionaries, without the keys that are unset. Data is not copied."""
    if isinstance(value, Section | Mapping):
        items = ((key, item) for key, item in dict(value).items() if item is not None)
        return {key: item if key == "file" else as_mapping(item) for key, item in items}
    return [as_mapping(item) for item in value] if isinstance(value, list | tuple) else value


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    return {key: parse_value(text) for key, text in map(split_override, arguments)}


def split_override(argument: str) -> tuple[str, str]:
    key, equals, text = argument.partition("=")
    if not equals or not key:
        raise InputError(f"`{argument}` is not an override. Write KEY=VALUE, as in step.size=0.1.")
    return key.strip(), text


def _find(given: str | os.PathLike[str]) -> Path:
    path, names = Path(given).expanduser(), examples.names()
    if path.is_file():
        return path
    if str(given) in names:
        return examples.path(str(given))
    if (path / "experiment.toml").is_file():
        return path / "experiment.toml"
    hint = "Check the path." if path.suffix else suggestion(str(given), names)
    raise InputError(f"there is no such file or example. {hint}", given)


def _override(values: dict[str, Any], overrides: Overrides) -> None:
    network = values.get("network")
    for source in _NETWORK_SOURCES:
        if f"network.{source}" in overrides and isinstance(network, dict):
            _drop_other_network(network, source, overrides[f"network.{source}"])
    for key, value in overrides.items():
        if (other := _OTHER_ENDING.get(key.partition(".")[0])) and value:
            values.pop(other, None)
    for key, value in overrides.items():
        *sections, last = key.split(".")
        table = values
        for section in sections:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise InputError(f"cannot set `{key}`, as `{section}` is not a table.")
        if value is None or (isinstance(value, str) and not value):
            table.pop(last, None)
        else:
            table[last] = [*value] if isinstance(value, list) else value
    if values.get("stop") == {}:
        del values["stop"]
    for key, table, place in file_slots(values):
        if ".".join(key.split(".")[:2]) in overrides:
            table[place] = _from_here(table[place])
    if overrides.get("code"):
        values["code"] = _from_here(values["code"])


def _drop_other_network(network: dict[str, Any], source: str, value: Any) -> None:
    """Choosing another network on the command line drops the keys of the old one."""
    if source not in network:
        kept = ("every", "agents") if source in ("kind", "function") else ("every",)
        for key in NetworkKeys.model_fields.keys() - kept:
            network.pop(key, None)
    elif source == "kind" and value != "random":
        network.pop("probability", None)


def _from_here(value: Any) -> Any:
    """A path typed in a shell starts from the working directory, if the file is there."""
    return Path(value).resolve() if isinstance(value, str) and Path(value).exists() else value


def explain(error: ValidationError) -> str:
    first = error.errors()[0]
    parts = map(str, first["loc"])
    key = ".".join(part for part in parts if part.isidentifier() and part != "str")
    context = first.get("ctx", {})
    match first["type"]:
        case "missing":
            return f"`{key}` is missing. Add it; `pushsa examples frozenlake` prints a model."
        case "literal_error":
            choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            return f"`{key}` cannot be {first['input']!r}. Choose from {listing(choices)}."
        case "value_error":
            text = str(context["error"])
            text += "" if text[-1] in ".?" else "."
            return f"in `{key}`: {text}" if key and not text.startswith(f"`{key}.") else text
        case "model_type" | "model_attributes_type":
            return f"`{key}` must be a table: write [{key}] on a line of its own, above its keys."
    wanted = first["msg"].replace("Input should", "must").split(", unable")[0]
    return f"`{key}` {wanted}; it is {first['input']!r:.60}."
