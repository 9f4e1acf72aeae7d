"""A short run of the simulation in which true risks are known."""

import pytest

from benchmarks import validity

# The cheap scenarios get enough draws to expose a modest excess.
DRAWS = {
    "copies": 60,
    "regression": 60,
    "null_hypotheses": 100,
    "auto_classifier": 1,
    "auto_regressor": 2,
}


@pytest.mark.parametrize("scenario", validity.SCENARIOS)
def test_claims_hold_and_broken_conditions_are_caught(scenario):
    tallies = validity.simulate(validity.SCENARIOS[scenario], DRAWS.get(scenario, 12))
    assert tallies
    assert [tally for tally in tallies if not tally.as_expected] == []
