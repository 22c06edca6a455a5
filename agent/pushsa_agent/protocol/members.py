"""Member numbers: agents count up from zero, and the three services are negative."""

COORDINATOR = -1
ORACLE = -2
COLLECTOR = -3

SERVICES = {COORDINATOR: "coordinator", ORACLE: "oracle", COLLECTOR: "collector"}


def everyone(agents: int, has_oracle: bool = True) -> list[int]:
    """Every process of a cluster, in the order of its MPI or Slurm rank."""
    return [*(each for each in SERVICES if has_oracle or each != ORACLE), *range(agents)]


def role_of(member: int) -> str:
    return SERVICES.get(member, "agent")


def slug(member: int) -> str:
    """A name that is safe for a file or a host, whatever the user calls the agent."""
    return SERVICES.get(member, f"agent-{member}")


def label(member: int, agent_names: list[str]) -> str:
    """The name to use in a sentence."""
    if member in SERVICES:
        return f"the {SERVICES[member]}"
    name = agent_names[member]
    return f"agent {member}" if name == str(member) else f"agent {member} ({name})"
