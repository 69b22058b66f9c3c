"""One way to show a result, in a terminal and in Jupyter."""

from html import escape


class Summarised:
    """Gives a result its text and HTML forms, from a title, labelled facts and notes."""

    def _summary(self) -> tuple[str, dict[str, str], tuple[str, ...]]:
        raise NotImplementedError

    def __repr__(self) -> str:
        title, facts, notes = self._summary()
        width = max(map(len, facts))
        lines = [f"  {label:<{width}}  {value}" for label, value in facts.items()]
        return "\n".join([title, *lines, *notes])

    def _repr_html_(self) -> str:
        title, facts, notes = self._summary()
        rows = "".join(
            f"<tr><th>{escape(label)}</th><td>{escape(value)}</td></tr>"
            for label, value in facts.items()
        )
        paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
        table = f'<table class="dataframe"><tbody>{rows}</tbody></table>'
        return as_text(f"<p><b>{escape(title)}</b></p>{table}{paragraphs}")


def as_text(html: str) -> str:
    """Keep MathJax from reading a dollar sign in a column's name as maths."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
