"""The innermost step of the neighbour search: a small matrix product, compared with limits.

A BLAS product would write every result to memory, to be read again and almost always discarded.
Here the results stay in the processor's vector registers, which halves the search's time. Numba
cannot express that, so the loop is written in LLVM's portable vector instructions.
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

_ASKED = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = codegen.get_host_cpu_features() if _ASKED is None else _ASKED  # what numba compiles for

#: One step compares this many queries with this many points, which fills 12 vector registers.
QUERIES, POINTS = 6, 32 if "+avx512f" in _FEATURES else 16


def _within_limits(typing_context: Any, left: Any, panel: Any, limits: Any, first: Any) -> Any:
    """For `QUERIES` rows from `first`, mark in bits where ``left[row] @ panel <= limits[row]``.

    The arrays are contiguous and single precision, and `panel` has `POINTS` columns.
    """
    masks = types.UniTuple(types.int64, QUERIES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, panel, limits = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        vector, width = ir.VectorType(ir.FloatType(), POINTS), builder.extract_value(left.shape, 1)
        rows = [builder.add(arguments[3], width.type(k)) for k in range(QUERIES)]

        def repeated(array: Any, place: Any) -> Any:
            value = builder.load(builder.gep(array.data, [place]))
            one = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), POINTS)(None))

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, width) as loop:
            start = builder.gep(panel.data, [builder.mul(loop.index, width.type(POINTS))])
            points = builder.load(builder.bitcast(start, vector.as_pointer()), align=4)
            for row, total in zip(rows, sums, strict=True):
                query = repeated(left, builder.add(builder.mul(row, width), loop.index))
                product = builder.fmul(query, points, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        hits = [
            builder.fcmp_ordered("<=", builder.load(total), repeated(limits, row))
            for row, total in zip(rows, sums, strict=True)
        ]
        bits = [builder.zext(builder.bitcast(h, ir.IntType(POINTS)), ir.IntType(64)) for h in hits]
        return context.make_tuple(builder, masks, bits)

    return masks(left, panel, limits, types.intp), generate


within_limits: Any = intrinsic(_within_limits)
