"""A short run of the simulation in which true risks are known."""

import pytest

from benchmarks import decisions, validity

# The cheap scenarios get enough draws to expose a modest excess.
DRAWS = {
    "copies": 30,
    "regression": 30,
    "null_hypotheses": 100,
    "auto_classifier": 1,
    "auto_regressor": 2,
    "auto_dependent": 1,
}


@pytest.mark.parametrize("scenario", validity.SCENARIOS)
def test_claims_hold_and_broken_conditions_are_caught(scenario):
    tallies = validity.simulate(validity.SCENARIOS[scenario], DRAWS.get(scenario, 12))
    assert tallies
    assert [tally for tally in tallies if not tally.as_expected] == []


@pytest.mark.parametrize("form", decisions.FORMS)
def test_promises_about_a_rare_class_hold(form):
    tallies = validity.simulate(decisions.Population(0.3, True, form).claims, 8)
    assert {"Recall", "Cost", "Balanced error"} <= {tally.claim for tally in tallies}
    assert [tally for tally in tallies if not tally.as_expected] == []
