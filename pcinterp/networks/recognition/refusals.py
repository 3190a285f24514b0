"""Why a network has no fast path."""

_MEANINGS = {
    "it clamps its input or its features": ("clamp", "clamp_min", "clamp_max", "hardtanh", "nan_to_num"),
    "it uses softmax attention, which has no kernel": ("softmax", "safe_softmax", "scaled_dot_product", "transformer"),
    "it normalises with statistics of the points": ("native_group_norm", "batch_norm", "std", "var", "var_mean"),
    "it takes lengths or powers of its points, as in normalising them": ("linalg_vector_norm", "pow", "sqrt", "abs"),
    "it multiplies or divides its points by values that depend on them": ("mul", "div"),
}
_FAMILIES = ("scaled_dot_product", "transformer")  # each has an op for every kind of device


class Unrecognised(Exception):
    """The network has no fast path. The message is a clause that says why, such as "it clamps its input".

    Example:
        >>> f"The dense path is used, as {Unrecognised('it branches on its data')}."
        'The dense path is used, as it branches on its data.'
    """


def no_kernel(op: str) -> Unrecognised:
    """The refusal for an ATen op that no stage models."""
    op = next((family for family in _FAMILIES if family in op), op)
    known = (meaning for meaning, ops in _MEANINGS.items() if op in ops)
    return Unrecognised(next(known, f"it uses {op}, which has no kernel"))
