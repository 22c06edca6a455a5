"""The keys that sites made for themselves, and what the deployer should know about the rest."""

from collections.abc import Collection
from pathlib import Path

from pushsa.planning.plan import Plan
from pushsa_agent.errors import InputError, listing, suggestion
from pushsa_agent.protocol.members import slug
from pushsa_agent.site.keys import fingerprint, read_key


def read_site_keys(folder: Path, names: list[str]) -> dict[int, str]:
    """By agent."""
    if not (files := sorted(folder.glob("*.pub"))):
        raise InputError(
            "there is no NAME.pub here. Each site makes its own: pushsa keygen NAME", folder
        )
    keys: dict[int, str] = {}
    for file in files:
        if file.stem not in names:
            raise InputError(
                f"there is no site `{file.stem}`. {suggestion(file.stem, names)}", file
            )
        if (key := read_key(file, ".pub")) in keys.values():
            raise InputError("another site has this key too. Each must make its own.", file)
        keys[names.index(file.stem)] = key
    return keys


def on_privacy(
    plan: Plan,
    public: dict[int, str],
    own_keys: dict[int, str],
    why_unmasked: str,
    agents: Collection[int],
) -> list[str]:
    """For the agents whose files have just been written."""
    names, lines = plan.setup.network.names, []
    if plan.setup.is_private and agents:
        files = listing(f"{slug(agent)} is {names[agent]}" for agent in agents)
        lines.append(f"Each agent reads its site's own file, from --data FILE: {files}.")
    if own_keys:
        lines.append(
            f"These sites add --key NAME.key: {listing(names[agent] for agent in own_keys)}."
        )
    if why_unmasked:
        lines.append("Nothing is masked, so each site must add --unmasked to accept that.")
    if plan.program.is_masked:
        lines.append(
            f"Masks are on. Every site will show the fingerprint {fingerprint(names, public)}."
        )
        if made := [names[agent] for agent in agents if agent not in own_keys]:
            lines.append(
                f"The secret keys of {listing(made)} were made here, and whoever has them can take "
                "off those sites' masks. That suits one owner's machines. Other sites should use "
                "`pushsa keygen`, for --to hosts with --keys."
            )
    return lines
