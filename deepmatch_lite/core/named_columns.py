"""Encoded covariates as a DataFrame again, for learners that select their columns by name."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .encoding import Covariate, Matrix, column_labels

#: The most values of a sparse matrix that are made dense for a learner: 400 MB.
MAX_DENSE_CELLS = 50_000_000


@dataclass(frozen=True, eq=False)
class NamedColumns:
    """What a matrix's columns are: any treatment, then the encoded `covariates`.

    `labels` has a name for each column, and `dtypes` each covariate's type in the user's table.
    """

    labels: Sequence[str]
    covariates: Sequence[Covariate]
    dtypes: dict[str, Any]

    def table(self, x: Matrix, selected: Collection[str], decode_all: bool) -> pd.DataFrame:
        """Return these rows with named columns.

        A covariate of categories or codes comes back as the user's own column if its name is
        among the `selected`, or with `decode_all`. Otherwise it stays as indicators, such as
        ``race=black``, so that a learner can pass it through. A selected indicator always stays.
        """
        owners = [owner.name for owner, _ in column_labels(self.covariates)]
        owners = [*self.labels[: len(self.labels) - len(owners)], *owners]
        decoded = {
            c.name: c for c in self.covariates if c.levels and (decode_all or c.name in selected)
        }
        kept = [k for k, n in enumerate(owners) if n not in decoded or self.labels[k] in selected]
        if isinstance(x, np.ndarray):
            values = x[:, kept]
        elif x.shape[0] * len(kept) <= MAX_DENSE_CELLS:
            values = x[:, kept].toarray()
        else:
            raise ValueError(
                f"A DataFrame of {x.shape[0]:,} rows x {len(kept):,} encoded columns is past the "
                f"limit of {MAX_DENSE_CELLS:,} values. Select {[c.name for c in self.covariates]} "
                "by their own names, and encode their categories and codes in the learner."
            )
        table = pd.DataFrame(values, columns=[self.labels[k] for k in kept])
        for name, covariate in decoded.items():
            first = owners.index(name)
            table[name] = _decode(x[:, first : first + len(covariate.levels)], covariate)
        table = table.astype({name: kind for name, kind in self.dtypes.items() if name in table})
        # Any treatment comes first, and then the covariates in the user's order.
        place = {c.name: k for k, c in enumerate(self.covariates)}
        order = [place.get(name, -1) for name in [*(owners[k] for k in kept), *decoded]]
        return table.iloc[:, np.argsort(order, kind="stable")]


def _decode(indicators: Matrix, covariate: Covariate) -> pd.Series:
    block, levels = sparse.csr_array(indicators), pd.Series(covariate.levels, dtype=object)
    values = levels.to_numpy()[block.indices]
    if covariate.kind == "codes":
        return pd.Series([codes.tolist() for codes in np.split(values, block.indptr[1:-1])])
    return pd.Series(values, dtype=object)
