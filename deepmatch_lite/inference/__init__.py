"""From weights or influence values to balance tables, effects and intervals."""
