"""The live page. It is drawn here, and its script only fetches it again."""

from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.resources import files

import numpy as np

from pushsa.live.watcher import AGENT_STATES, ENDINGS, Status
from pushsa.reporting.charts import BLUE, GREY, ORANGE, RED, Axis, Chart, Diagram, Figure, Series
from pushsa.reporting.document import templates
from pushsa.storage.wording import agent, counted
from pushsa_agent.errors import listing
from pushsa_agent.protocol.members import SERVICES

_COLOURS = dict(zip(AGENT_STATES, (BLUE, ORANGE, GREY, RED, "#dddddd", GREY), strict=True))
_ERRORS = {
    "mse": ("mean-square error", "The agents' own θ against θ*."),
    "disagreement": (
        "disagreement",
        "θ* is not known, so this is the agents' θ against their mean.",
    ),
    "half_width": ("half-width", "θ* is not known, so this is the widest 95% interval."),
}
_MAX_NAMED, _MAX_DRAWN, _MAX_DRAWN_ARCS = 24, 64, 300  # agents, agents and arcs
_MAX_ROWS, _MAX_LINES = 100, 12


def script() -> str:
    return (files(__package__) / "page.js").read_text(encoding="utf-8")


def render(status: Status) -> str:
    with np.errstate(all="ignore"):
        return (
            templates()
            .get_template("live/page.html")
            .render(
                status,
                is_over=status["state"] in ENDINGS,
                colours=_COLOURS,
                is_named=status["agent_total"] <= _MAX_NAMED,
                table={name: values[:_MAX_ROWS] for name, values in status["table"].items()},
                more_rows=len(status["names"]) - _MAX_ROWS,
                figures=[*_error(status), *_network(status)],
                waits=_first(_waits(status)),
                events=_first(_events(status)),
            )
        )


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - _MAX_LINES
    return lines[:_MAX_LINES] + [f"… and {more:,} more, in status.json."] * (more > 0)


def _waits(status: Status) -> list[str]:
    """The likely causes come first: the silent, and then those furthest behind."""
    agents = status["agents"]
    names = {number: agent(each["name"]) for number, each in enumerate(agents)}
    names |= {member: f"the {role}" for member, role in SERVICES.items()}
    silent = [agent(each["name"]) for each in agents if each["state"] == "silent"]
    return [f"No heartbeat from {listing(silent)}."] * bool(silent) + [
        f"{agent(each['name'])} waits for {listing(map(names.get, each['waiting_for']))} "
        f"in round {each['round']:,}."
        for each in sorted(filter(lambda a: a["waiting_for"], agents), key=lambda a: a["round"])
    ]


def _events(status: Status) -> list[str]:
    """The newest of each kind first."""
    lines = []
    for each in reversed(status["recovered"]):
        when = datetime.fromtimestamp(each["time"], UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
        who = listing(map(agent, each["restarted"]))
        cause = f", after a restart of {who}" * bool(who)
        lines.append(f"{when}: went back to round {each['round']:,}{cause}.")
    return lines + [
        f"Round {change['round']:,}: {listing(map(agent, change[verb]))} {verb}."
        for change in reversed(status["changes"])
        for verb in ("left", "joined")
        if change[verb]
    ]


def _error(status: Status) -> Iterator[Figure]:
    if points := (history := status["history"])["points"]:
        label, caption = _ERRORS[history["y"]]
        axes = Axis(history["x"], log=True), Axis(label, log=True)
        yield Chart("error", "Error", caption, *axes, [Series("", *np.array(points, float).T)])


def _network(status: Status) -> Iterator[Figure]:
    if not (arcs := status["arcs"]):
        return
    source, target, agents = np.array(arcs["source"]), np.array(arcs["target"]), status["agents"]
    caption = f"Round {arcs['round']:,} had {counted(arcs['total'], 'message')}."
    caption += f" These are {len(source):,} of them." * (len(source) < arcs["total"])
    if not 0 < len(agents) <= _MAX_DRAWN or len(source) > _MAX_DRAWN_ARCS:
        axes = Axis("sender, by number"), Axis("receiver, by number")
        dots = Series("", source * 1.0, target * 1.0, BLUE, "squares")
        yield Chart("network", "Network", caption, *axes, [dots])
        return
    # On a circle, no agent moves when the arcs change.
    turn = 2 * np.pi * np.arange(len(agents)) / len(agents)
    yield Diagram(
        "network",
        "Network",
        f"{caption} A line without an arrow runs both ways.",
        [each["name"] for each in agents],
        np.column_stack([np.sin(turn), np.cos(turn)]) / 2,
        np.full(len(agents), min(0.04, 1 / len(agents))),
        source,
        target,
        len(agents) <= _MAX_NAMED,
        [_COLOURS[each["state"]] for each in agents],
    )
