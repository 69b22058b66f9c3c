"""What every method needs: checks, encoding, formulas, regression and the propensity fit."""
