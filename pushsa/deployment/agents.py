"""An agent of a deployment, from the full package. It loads the planner only if it has to."""

from pathlib import Path

from pushsa_agent.learning.stream import Reward
from pushsa_agent.site.agent import serve_agent
from pushsa_agent.site.node import FilePath, Node, raise_unless_finished
from pushsa_agent.site.program_file import Briefing
from pushsa_agent.site.result import Result


def run_agent(
    file: FilePath,
    reward: Reward | None = None,
    data: FilePath | None = None,
    *,
    follow: bool = False,
    out: FilePath | None = None,
    key: FilePath | None = None,
    unmasked: bool = False,
    coordinator: str | None = None,
    listen: str | None = None,
    advertise: str | None = None,
) -> Result:
    """Be the agent that `file`, from `pushsa deploy`, describes, until the run ends.

    For a stream, `reward(agent, transition)` gives this agent's private reward; for a problem with
    private rows, targets or rewards, the file `data` does. With `follow` that file may grow, and
    "-" is standard input. `key` is the site's own, and `unmasked` its consent to a run that cannot
    be masked. Returns what `out`/result.json holds. Raises as `pushsa.run` does.
    """
    addresses = {"coordinator": coordinator, "listen": listen, "advertise": advertise}
    node = Node.read(file, "agent", data, key, **addresses)
    outcome, result = serve_agent(
        node, reward, replan, follow=follow, out=Path(out) if out else None, unmasked=unmasked
    )
    raise_unless_finished(outcome)
    return result


def replan(node: Node) -> Briefing:
    """For a public folder that was edited, or that an earlier release wrote."""
    from pushsa.deployment.public import read_public

    public = read_public(node.public, node.manifest)
    return Briefing(public.cluster, public.plan.program)
