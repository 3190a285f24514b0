"""What made a result. It is all plain JSON values, and is stored with the result."""

from typing import Any, Literal, TypedDict


class NetworkDescription(TypedDict):
    arch: str
    name: str | None  # of its checkpoint
    weights: str  # a fingerprint
    options: dict[str, Any]
    adversarial: bool
    route: str | None  # collapsed or dense
    arithmetic: str | None  # the route, kernels, device and precision, which together decide the rounding


class DataDescription(TypedDict):
    origin: str | None  # the name of the file or folder
    split: str | None
    source: str | None  # a fingerprint of the names and labels of all the clouds there, chosen or not
    dataset: str | None  # the public data set that this is
    classes: list[str] | None  # in the order of the network's outputs
    labelled: bool  # or else each cloud is scored for the class predicted for it
    up: str | None  # the up axis of the clouds as they were analysed
    preprocessing: dict[str, Any]


class SettingsDescription(TypedDict):
    preset: str
    transforms: list[str]
    num_regions: int
    budget: int  # coalitions a pose in the full table, at ``num_regions``
    full_table: bool
    estimator: str
    seed: int
    interactions: bool
    interaction_budget: int
    normals: bool | None
    fast: bool
    precision: str
    chunk_size: int | None


class TransformDescription(TypedDict):
    explanation: str
    settings: dict[str, Any]
    units: dict[str, str]  # by parameter
    strength: list[str]  # its name and unit
    picture: Literal["whole", "local"]


class Witness(TypedDict):
    """A few numbers that give away another cloud, other poses, or a network that behaves otherwise."""

    cloud: str  # a fingerprint of its points, label and regions
    poses: dict[str, float]  # by transform
    values: dict[str, list[float]]  # v of a few masked clouds, by transform


class Description(TypedDict):
    network: NetworkDescription
    data: DataDescription
    settings: SettingsDescription
    transforms: dict[str, TransformDescription]
    witnesses: dict[str, Witness]  # by cloud
    warnings: list[str]
    coalitions: int | None  # the forward passes that the figures rest on
