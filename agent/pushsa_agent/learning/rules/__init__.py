"""The built-in rules. Equations are numbered as by Lin, Gupta and Liu, arXiv 2111.12665."""

from pushsa_agent.learning.algorithm import Algorithm
from pushsa_agent.learning.rules import consensus, kushner_yin, push_sa

RULES: dict[str, type[Algorithm]] = {
    "push-sa": push_sa.PushSA,
    "consensus": consensus.Consensus,
    "kushner-yin": kushner_yin.KushnerYin,
}
