"""What only the chapters use: display, and the figures and tables of the studies."""

from .display import recorded, say, show, slider, start

__all__ = ["recorded", "say", "show", "slider", "start"]
