"""Propensity, overlap and entropy weights."""
