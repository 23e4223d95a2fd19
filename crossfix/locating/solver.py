"""Weighted least squares on rays, in plain arithmetic, so that one text serves numpy, torch and ONNX."""

from typing import Any

#: A numpy array or a torch tensor.
Numbers = Any
#: The share of the rays' weight that pulls towards the prior. It keeps parallel rays solvable in float32.
_DAMPING = 1e-5


def cross_rays(
    origin_m: Numbers,
    direction: Numbers,
    weight: Numbers,
    prior_m: Numbers,
    prior_weight: Numbers,
    normal: Numbers | None = None,
) -> tuple[tuple[Numbers, Numbers, Numbers], tuple[Numbers, Numbers, Numbers]]:
    """Return the point (x, y, z) nearest to some rays and its horizontal covariance (xx, xy, yy), each (fix,).

    The point p minimises, with r = p - origin_m,

        sum over rays of [weight |r across direction|^2 + (normal . r)^2]
        + sum over axes of prior_weight (p - prior_m)^2

    `origin_m`, the unit `direction` and `normal` are (xyz, ray, fix); `weight` is (ray, fix), in 1 / m^2, and zero for
    a missing ray. `prior_m` and `prior_weight` are (xyz, fix). Origins and priors may have a fix axis of length 1.
    A `normal` makes a ray surer one way than the other: it stands across the ray, and its length is in 1 / m.
    """
    offset_m = origin_m - prior_m[:, None]
    weighted = weight * direction
    outer = weighted[:, None] * direction[None]
    pull = weight * offset_m - weighted * (direction * offset_m).sum(0)
    if normal is not None:
        outer = outer - normal[:, None] * normal[None]
        pull = pull + normal * (normal * offset_m).sum(0)
    diagonal = weight.sum(0) * (1 + _DAMPING) + prior_weight
    xx, xy, xz, _, yy, yz, _, _, zz = -outer.sum(2).reshape(9, -1)
    on_x, on_y, on_z = diagonal
    to_x, to_y, to_z = pull.sum(1)

    # Eliminating the height leaves a 2 x 2 system, whose inverse is the horizontal covariance.
    zz = zz + on_z
    x_per_z, y_per_z = xz / zz, yz / zz
    xx, xy, yy = xx + on_x - x_per_z * xz, xy - x_per_z * yz, yy + on_y - y_per_z * yz
    to_x, to_y = to_x - x_per_z * to_z, to_y - y_per_z * to_z
    determinant = xx * yy - xy * xy
    xx, xy, yy = yy / determinant, -xy / determinant, xx / determinant
    x_m, y_m = xx * to_x + xy * to_y, xy * to_x + yy * to_y
    z_m = to_z / zz - x_per_z * x_m - y_per_z * y_m
    prior_x_m, prior_y_m, prior_z_m = prior_m
    return (prior_x_m + x_m, prior_y_m + y_m, prior_z_m + z_m), (xx, xy, yy)
