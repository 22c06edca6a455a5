"""Public data that comes with statsmodels and NetworkX, so that every clone has it."""

import networkx as nx
import numpy as np
import pytest
import statsmodels.api as sm

import pushsa

# The RAND health insurance experiment, Fair's survey of 1974, and Grunfeld's firms.
FITS = {
    "randhie": ("mdvis", "poisson", sm.families.Poisson, ["lncoins", "idp", "physlm", "disea"]),
    "fair": ("affairs", "binomial", sm.families.Binomial, ["age", "yrs_married", "religious"]),
    "grunfeld": ("invest", "gaussian", sm.families.Gaussian, ["value", "capital", "year"]),
}


@pytest.mark.parametrize("name", FITS)
def test_sites_with_their_own_rows_get_the_pooled_fit(name):
    target, family, its_family, features = FITS[name]
    table = getattr(sm.datasets, name).load_pandas().data.sort_values(features[0])
    if family == "binomial":
        table[target] = table[target] > 0
    files = [f"{site}.csv" for site in range(3)]
    for file, rows in zip(files, np.split(np.arange(len(table)), [30, 150]), strict=True):
        table.iloc[rows].to_csv(file, index=False)
    problem = pushsa.regression(files, features, target, family=family)
    result = pushsa.run(pushsa.experiment(problem), "simulator")
    model = sm.GLM(table[target] * 1.0, sm.add_constant(table[features]), its_family())
    fit = model.fit(cov_type="HC0", tol=1e-12)
    order = ["const" if each == "intercept" else each for each in result.summary["names"]]
    np.testing.assert_allclose(result.estimate, fit.params[order], rtol=1e-7)
    np.testing.assert_allclose(result.standard_error, fit.bse[order], rtol=1e-6)


def test_consensus_in_zacharys_karate_club_gives_each_member_the_influence_of_its_degree():
    club = nx.Graph(nx.karate_club_graph().edges)
    degrees = np.array([club.degree(member) + 1 for member in sorted(club)])
    readings = np.arange(34.0)
    problem = pushsa.linear([[1.0]], [[[-1.0]]], readings[:, None, None])
    experiment = pushsa.experiment(problem, club, 20_000, algorithm={"name": "consensus"})
    result = pushsa.run(experiment, "simulator")
    assert result.estimate == pytest.approx([degrees @ readings / degrees.sum()], abs=1e-6)
