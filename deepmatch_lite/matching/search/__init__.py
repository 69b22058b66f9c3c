"""The compiled loops that find neighbours and assign pairs."""
