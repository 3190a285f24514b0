"""What a result is about, in words, and what each measure means."""

from pcinterp.presentation.runs import Runs
from pcinterp.presentation.wording import counted, extent, listed, shortened
from pcinterp.report.result import Result

MEANINGS = {
    "attribution": (
        "Each cloud is split into regions. A region's attribution is its Shapley value: how much it adds, on average "
        "over all sets of the other regions, to the network's score (log-odds) for the cloud's class."
    ),
    "sensitivity": (
        "A transform, such as turning the cloud, gives many poses of the same object. Sensitivity is how far a "
        "region's attribution ranges over those poses, as a share of the cloud's whole attribution. At 0 the network "
        "reads the object the same way in every pose."
    ),
    "correlation": (
        "Correlation is Pearson's r between the regions' sensitivity and the size of their attribution, taken within "
        "each cloud and then averaged. Near 1, the network leans most on the very regions that it reads least steadily."
    ),
    "shape": (
        "A region is like an edge, a flat surface or a solid mass, according to whether its points spread in one, two "
        "or three directions. Each r is between that likeness and the region's sensitivity, taken within each cloud "
        "and then averaged."
    ),
    "non_smoothness": (
        "Non-smoothness is the mean gap between the attributions of neighbouring regions, as a share of the sum of "
        "all attributions. It is low when the network treats adjoining parts of a surface alike."
    ),
    "faithfulness": (
        "Regions are deleted from the cloud, or inserted into an empty one, highest attribution first. If the "
        "attributions are faithful, the score for the class falls, or rises, faster than in a random order. The gain "
        "is the mean gap between the two curves, in log-odds."
    ),
    "interaction": (
        "Two regions interact when the effect of one depends on whether the other is there. The order is how many "
        "other regions are present: low orders are simple local patterns, and high orders involve the whole shape."
    ),
    "interval": (
        "A range in brackets, a bar or a band is a 95% interval: how far the figure might move had other clouds of "
        "the same kind been chosen. More clouds narrow it."
    ),
}
_DATA_SETS = {"modelnet10": "ModelNet10", "modelnet40": "ModelNet40", "shapenet_part": "ShapeNet Part"}
_DATA_SETS |= {"scanobjectnn": "ScanObjectNN", "shapes": "the built-in shapes"}


def network_name(result: Result) -> str:
    network = result.description["network"]
    details = ["adversarially trained"] * network["adversarial"] + [network["name"] or ""] * bool(network["name"])
    return network["arch"] + f" ({', '.join(details)})" * bool(details)


def data_name(result: Result) -> str | None:
    data = result.description["data"]
    name = data["dataset"] or data["origin"]
    return _DATA_SETS.get(name or "", name)


def clouds_phrase(runs: Runs) -> str:
    """As in "30 clouds of ModelNet10"."""
    source = data_name(runs.first)
    return counted(len(runs.clouds), "cloud" if runs.labelled else "unlabelled cloud") + f" of {source}" * bool(source)


def accuracy_word(labelled: bool) -> str:
    """Without labels, all that can be counted is whether a pose keeps the original's prediction."""
    return "accuracy" if labelled else "same prediction"


def each_cloud(result: Result) -> str:
    up, clouds = result.description["data"]["up"], result.clouds
    poses = extent((sum(len(own.full) for own in cloud.transforms.values()) for cloud in clouds), "pose")
    parts = [extent((len(cloud.points) for cloud in clouds), "point")]
    parts += [extent((len(cloud.adjacency) for cloud in clouds), "region")]
    parts += [f"{poses} under {counted(len(result.transforms), 'transform')}"] * bool(result.transforms)
    return f"{listed(parts)}, with {up + ' up' if up else 'an unknown up axis (drawn as z)'}"


def facts(runs: Runs) -> dict[str, str]:
    """What was analysed, and how."""
    result = runs.first
    data, network = result.description["data"], result.description["network"]
    origin = [f"from {data['origin']}"] * (data["origin"] not in (None, data["dataset"]) and bool(data["dataset"]))
    origin += [f"{data['split']} split"] * bool(data["split"] and data["dataset"])
    work = [f"preset {result.settings['preset']}"]
    work += [f"{count:,} forward passes" for count in [result.description["coalitions"]] if count]
    work += [f"{network['route']} route"] * bool(network["route"])
    return {
        "Network": f"{network_name(result)}, weights {network['weights'][:8]}",
        "Data": ", ".join([clouds_phrase(runs), *origin]),
        "Classes" if result.labelled else "Predicted classes": listed(map(shortened, runs.by_class()), most=10),
        "Each cloud": each_cloud(result),
        "Work": ", ".join(work),
    }
