"""Comparisons with R that both matches and weightings need."""

from pytest import approx


def assert_weights(adjustment, expected):
    """Compare weights up to a factor in each arm, since packages scale them freely."""
    by_arm = adjustment.weights.groupby(adjustment.treated)
    shares = adjustment.weights / by_arm.transform("sum")
    assert shares.tolist()[: len(expected["shares"])] == approx(expected["shares"], rel=1e-6)
    control, treated = 1 / (shares**2).groupby(adjustment.treated).sum()
    assert {"treated": treated, "control": control} == approx(expected["ess"], rel=1e-6)
