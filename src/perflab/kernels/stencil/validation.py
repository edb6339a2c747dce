"""Runs a flow until it can be held against theory or against published values."""

import math
from collections.abc import Callable

import numpy as np

from perflab.case import Findings, Profile
from perflab.kernels.memory import Array
from perflab.kernels.stencil.flows import Flow

_PICTURE = 48  # cells along its longer side
# The cavity at Re = 100, from Ghia, Ghia and Shin, J. Comput. Phys. 48 (1982), as publicly transcribed.
# fmt: off
_GHIA_U = {
    .0547: -.03717, .0625: -.04192, .0703: -.04775, .1016: -.06434, .1719: -.10150, .2813: -.15662, .4531: -.21090,
    .5: -.20581, .6172: -.13641, .7344: .00332, .8516: .23151, .9531: .68717, .9609: .73722, .9688: .78871,
    .9766: .84123,
}
_GHIA_V = {
    .0625: .09233, .0703: .10091, .0781: .10890, .0938: .12317, .1563: .16077, .2266: .17507, .2344: .17527, .5: .05454,
    .8047: -.24533, .8594: -.22445, .9063: -.16914, .9453: -.10313, .9531: -.08864, .9609: -.07391, .9688: -.05906,
}
# fmt: on


def steps_to_validate(flow: Flow) -> int | None:
    """None if there is nothing to hold it against."""
    nx, ny, _ = flow.shape
    if flow.name == "taylor_green" and min(nx, ny) >= 4:  # until it has lost 40% of its speed
        return math.ceil(0.5 / _decay_rate(flow))
    if flow.name == "poiseuille":  # until the slowest mode has fallen to 10⁻⁸
        return 200 + math.ceil(18 * ny**2 / (math.pi**2 * flow.viscosity))
    if (
        flow.physics.walls == "xy"
        and nx == ny
        and math.isclose(flow.speed * nx / flow.viscosity, 100, rel_tol=1e-3)
    ):
        return math.ceil(25 * nx / flow.speed)
    return None


def _decay_rate(flow: Flow) -> float:
    return flow.viscosity * sum((2 * math.pi / length) ** 2 for length in flow.shape[:2])


def compare(flow: Flow, steps: int, plane: Array) -> Findings:
    """`plane` is the velocity `[x, y, 2]`. The error is the largest, as a share of the flow's speed."""
    plane, (nx, ny, _) = plane / flow.speed, flow.shape
    xs, ys = (np.arange(nx) + 0.5) / nx, (np.arange(ny) + 0.5) / ny
    if flow.name == "taylor_green":
        decay = math.exp(-_decay_rate(flow) * steps)
        exact = flow.vortex()[1][:, :, 0, :2] / flow.speed * decay
        error = np.abs(plane - exact).max() / decay
        amplitude = np.abs(exact[0, :, 0]).max() / np.abs(np.sin(2 * np.pi * ys)).max()
        profiles = [_against(ys, plane[0, :, 0], lambda y: -amplitude * np.sin(2 * np.pi * y), "exp(−2νk²t)")]
    elif flow.name == "poiseuille":
        error = np.abs(plane[..., 0] - 4 * ys * (1 - ys)).max()
        profiles = [_against(ys, plane[0, :, 0], lambda y: 4 * y * (1 - y), "g y (H − y) / 2ν")]
    else:
        u, v = (
            (plane[(nx - 1) // 2, :, 0] + plane[nx // 2, :, 0]) / 2,
            (plane[:, (ny - 1) // 2, 1] + plane[:, ny // 2, 1]) / 2,
        )
        profiles = [
            Profile(
                x, y, _points(np.r_[0, xs, 1], np.r_[0, found, last]), [*table.items()], "Ghia et al., 1982"
            )
            for x, y, found, last, table in (
                ("y / L", "u / U at x = L/2", u, 1, _GHIA_U),
                ("x / L", "v / U at y = L/2", v, 0, _GHIA_V),
            )
        ]
        error = max(
            abs(np.interp(at, *np.transpose(p.found)) - value) for p in profiles for at, value in p.expected
        )
    return Findings({"error": float(error)}, flow.name, ny, profiles, picture(plane))


def picture(plane: Array) -> list[list[list[float]]]:
    longest = max(plane.shape[:2])
    picks = (
        np.linspace(0, n - 1, max(2, n * min(longest, _PICTURE) // longest)).round().astype(int)
        for n in plane.shape[:2]
    )
    return list(plane[np.ix_(*picks)].round(4).tolist())


def _points(xs: Array, ys: Array) -> list[tuple[float, float]]:
    return list(zip(xs.tolist(), ys.tolist(), strict=True))


def _against(ys: Array, found: Array, exact: Callable[[Array], Array], source: str) -> Profile:
    marks = np.linspace(0, 1, 17)
    return Profile("y / L", "u / U", _points(ys, found), _points(marks, exact(marks)), source)
