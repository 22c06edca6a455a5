"""Completing the public program with what the site alone has: rows, rewards or a feed."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pushsa_agent.digests import hmac_sha256
from pushsa_agent.errors import InputError
from pushsa_agent.learning.passes import FixedRows, Rows
from pushsa_agent.learning.private import OwnRows, OwnTable
from pushsa_agent.learning.tables import RankOneTerms, Tables
from pushsa_agent.privacy.masks import MIN_SAMPLES
from pushsa_agent.program import Program
from pushsa_agent.site.node import STANDARD_INPUT, Node

log = logging.getLogger("pushsa")


class Site(NamedTuple):
    program: Program
    node: Node
    rows: Rows | None = None  # where it has a table or a feed of its own


def with_own_data(program: Program, node: Node, name: str, follow: bool, out: Path | None) -> Site:
    private = program.private
    if private is None:
        if node.process.data or follow:
            raise InputError(
                "--data would go unused, as the experiment holds every agent's targets or rewards. "
                "To keep them private, deploy one that leaves them out."
            )
        return Site(program, node)
    if follow or node.process.data == STANDARD_INPUT:
        node = replace(node, config=replace(node.config, is_live=True))
        return Site(program, node, _feed(program, node, out))
    if isinstance(private, OwnTable):
        return _with_table(program, node, private)
    assert isinstance(program.terms, Tables)
    terms = private.complete(program.terms, _data_file(node), name)
    return Site(program._replace(terms=terms), _with_digest(node, terms.offsets.tobytes()))


def _with_table(program: Program, node: Node, table: OwnTable) -> Site:
    process = node.process
    if isinstance(table, OwnRows) and process.rows_digest:  # the deployer has read these rows
        table = table._replace(digest=process.rows_digest)
    if isinstance(table, OwnRows) and process.rows and not process.data:
        terms, gaps = table.from_text(process.rows), 0
    else:
        terms, gaps = table.read(_data_file(node))
    if len(terms.offsets) > 1:
        raise InputError("a site's log has one column of `rewards`.", node.data)
    say = log.info if terms.length else log.warning
    say("Using %s rows, and leaving out %s with a missing value.", f"{terms.length:,}", f"{gaps:,}")
    if not process.rows_digest:
        arrays = terms.features, terms.offsets, terms.carry, terms.discount
        node = _with_digest(node, b"".join(array.tobytes() for array in arrays))
    assert isinstance(program.terms, RankOneTerms)
    own = terms.or_one_of_zeros()._replace(bounds=program.terms.bounds)
    if program.draws:
        node = replace(node, config=replace(node.config, rows=terms.length))
    return Site(
        program._replace(terms=own, own_rows=terms.length if program.draws else None),
        node,
        FixedRows(terms, gaps),
    )


def _feed(program: Program, node: Node, out: Path | None) -> Rows:
    from pushsa_agent.site.feed import Feed
    from pushsa_agent.site.lines import StandardInput, followed

    table = program.private
    if not (isinstance(table, OwnTable) and program.fit) or node.process.rows_digest:
        raise InputError(
            "live readings are for an experiment with `problem.sites`, and with no `rounds` or "
            "[step]. Deploy such a one, or give --data a finished file."
        )
    if not table.columns.names:
        raise InputError(
            "a live log needs its columns in `features`, `next_features` and `rewards`."
        )
    encoding, key = table.columns.dialect.encoding, node.config.keys.secret.encode()
    limits = (
        program.fit.most_readings,
        key,
        MIN_SAMPLES * len(program.names) if program.is_masked else 1,
    )
    if node.process.data == STANDARD_INPUT:
        spool = out / "input" if out else node.file.with_suffix(".input")
        return Feed("standard input", StandardInput(spool, encoding).lines, table, *limits, True)
    file = _data_file(node)
    return Feed(str(file), lambda _: followed(file, encoding), table, *limits, False)


def _data_file(node: Node) -> Path:
    if node.data is None:
        raise InputError("this agent's rows or rewards are private. Name their file in --data.")
    if not node.data.is_file():
        raise InputError("there is no such file on this host. Check --data.", node.data)
    return node.data


def _with_digest(node: Node, values: bytes) -> Node:
    """It shows a change of the values. It is keyed, so that no other process can test a guess."""
    keys = node.config.keys
    mac = hmac_sha256(keys.secret.encode(), b"pushsa private data" + values)
    digest = f"{keys.public[node.config.member]} {mac.hex()}"
    return replace(node, config=replace(node.config, data_digest=digest))
