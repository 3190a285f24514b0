"""Sampling and neighbour searches in the many ways that people write them. Clouds are (B, N, C)."""

import torch


def take(x, index):
    return x[torch.arange(len(x)).view(-1, *[1] * (index.dim() - 1)), index]


def take_by_gather(x, index):
    flat = index.flatten(1)[..., None].expand(-1, -1, x.shape[-1])
    return x.gather(1, flat).view(*index.shape, -1)


def by_product(a, b):
    return (a * a).sum(-1)[:, :, None] - 2 * a @ b.mT + (b * b).sum(-1)[:, None]


def by_difference(a, b):
    return (a[:, :, None] - b[:, None]).square().sum(-1)


def exact_cdist(a, b):
    return torch.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist")


# Each sampling maps (points, count) to picks (B, count).


def farthest_from_random(points, count):
    picks, gap = torch.zeros(len(points), count, dtype=torch.long), torch.full(points.shape[:2], 1e10)
    pick = torch.randint(points.shape[1], (len(points),))
    for step in range(count):
        picks[:, step] = pick
        new = (points - take(points, pick[:, None])).pow(2).sum(-1)
        closer = new < gap
        gap[closer] = new[closer]
        pick = gap.max(-1)[1]
    return picks


def farthest_stacked(points, count, start=lambda points: torch.zeros(len(points), dtype=torch.long)):
    picks, gap = [start(points)], None
    while len(picks) < count:
        new = (points - take_by_gather(points, picks[-1][:, None])).norm(dim=-1)
        gap = new if gap is None else torch.minimum(gap, new)
        picks.append(gap.argmax(1))
    return torch.stack(picks, 1)


def farthest_from_outermost(points, count):
    return farthest_stacked(points, count, lambda x: (x - x.mean(1, keepdim=True)).norm(dim=-1).argmax(1))


def farthest_in_python(points, count, each_once=False):
    samples = []
    for cloud in points:
        picks, gap = [len(cloud) - 1], torch.full((len(cloud),), torch.inf)
        for _ in range(count - 1):
            gap = torch.min(gap, ((cloud - cloud[picks[-1]]) ** 2).sum(1))
            if each_once:
                gap[picks[-1]] = -1
            picks.append(int(gap.argmax()))
        samples.append(picks)
    return torch.tensor(samples)


def at_random(points, count):
    return torch.randperm(points.shape[1])[:count].expand(len(points), -1)


# Each search maps (centres, points) to members (B, Q, K), or to those and which of them are real.


def nearest(centres, points, k=6):
    return (-by_product(centres, points)).topk(k).indices


def nearest_by_sorting(centres, points):
    return by_difference(centres, points).argsort(-1)[..., :5]


def nearest_others(centres, points):
    return exact_cdist(centres, points).topk(6, largest=False).indices[..., 1:]


def nearest_off_the_diagonal(centres, points):
    distances = by_difference(centres, points).masked_fill(torch.eye(points.shape[1], dtype=torch.bool), torch.inf)
    return distances.topk(4, largest=False, sorted=False).indices


def ball(centres, points, radius=0.45, k=8):
    size = points.shape[1]
    members = torch.arange(size).repeat(*centres.shape[:2], 1)
    members[by_product(centres, points) > radius**2] = size
    members = members.sort(-1).values[..., :k]
    return torch.where(members == size, members[..., :1], members)


def ball_by_mask(centres, points):
    inside = exact_cdist(centres, points) <= 0.5
    members = (~inside).int().argsort(dim=-1, stable=True)[..., :7]
    return members, inside.gather(2, members)


def nearest_in_a_ball(centres, points):
    distances, members = exact_cdist(centres, points).topk(7, largest=False)
    return torch.where(distances < 0.35, members, members[..., :1])


def ball_filled_with_its_centre(centres, points):
    distances, size = by_difference(centres, points), points.shape[1]
    members = torch.where(distances < 0.2, torch.arange(size), size).topk(8, largest=False).values
    return torch.where(members == size, distances.argmin(-1, keepdim=True), members)


def nearest_short_of_infinity(centres, points):
    distances = exact_cdist(centres, points)
    distances, members = distances.masked_fill(distances > 0.4, torch.inf).sort()
    return members[..., :9], distances[..., :9].isfinite()


def whole_ball(centres, points):
    members = torch.arange(points.shape[1]).expand(*centres.shape[:2], -1)
    return members, by_difference(centres, points) < 0.2
