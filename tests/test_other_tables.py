"""A table from another library is refused with the call that converts it."""

import pyarrow as pa
import pytest

import deepmatch_lite as dm


def polars_like(name, **methods):
    return type(name, (), {"__module__": "polars.dataframe.frame", **methods})()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (polars_like("DataFrame", to_pandas=None), "polars.DataFrame. Pass data.to_pandas()."),
        (polars_like("LazyFrame"), "polars.LazyFrame. Pass data.collect().to_pandas()."),
        (pa.table({"a": [0, 1]}), "pyarrow.Table. Pass data.to_pandas()."),
        ({"a": [0, 1]}, "got dict."),
    ],
)
def test_the_message_names_the_library(table, message):
    with pytest.raises(ValueError) as refusal:
        dm.match(table, "a", "x")
    assert str(refusal.value).endswith(message)
