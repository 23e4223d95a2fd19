"""All that a site file does not say about a room and its hardware, drawn at random.

The ranges are wide on purpose, and fitted to no site: a model trained on them must not come to depend on any of it.
"""

from dataclasses import dataclass, replace

import numpy as np

from crossfix.shared.columns import Columns
from crossfix.shared.site import Site

#: Each link has this many point echoes, off the furniture and people near its tag.
SCATTERERS = 5
#: The length of `Conditions.traits`.
TRAITS = 19
#: How far (xyz) scatterers stand from the tag, as standard deviations.
_SCATTERER_SPREAD_M = np.array([2.5, 2.5, 0.8])
#: ln(10) / 20.
_NEPERS_PER_DB = 0.11512925


def normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Draw standard normal float32."""
    return rng.standard_normal(shape, np.float32)


def complex_normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Draw complex64 of mean power 1."""
    return (normal(rng, *shape, 2) * 0.5**0.5).view(np.complex64)[..., 0]


def uniform(rng: np.random.Generator, low: float, high: float, *shape: int) -> np.ndarray:
    """Draw uniform float32."""
    return low + (high - low) * rng.random(shape, np.float32)


def amplitude(level_db: np.ndarray) -> np.ndarray:
    """Turn decibels into a ratio of amplitudes."""
    return np.exp(level_db * _NEPERS_PER_DB)


def phasor(phase_rad: np.ndarray) -> np.ndarray:
    """Return exp(j phase) as complex64, several times faster than `np.exp`."""
    result = np.empty(phase_rad.shape, np.complex64)
    result.real, result.imag = np.cos(phase_rad), np.sin(phase_rad)
    return result


@dataclass(frozen=True)
class Conditions(Columns):
    """A room, a make of tag and a make of board to each row. Every field is (scene,) unless it says otherwise."""

    walls_m: np.ndarray  # (scene, low and high, xyz): the box whose six surfaces reflect
    margin_m: np.ndarray  # (scene, low and high, xyz): how far the walls lie outside the site's area
    permittivity: np.ndarray  # (scene, surface): x low, x high, y low, y high, floor, ceiling
    reflectivity: np.ndarray  # complex (scene, surface): what roughness and thickness do to the Fresnel coefficient
    obstacles_per_m: np.ndarray  # how many unlisted obstacles a path meets in a metre
    obstacle_db: np.ndarray  # the most that one of them takes
    tag_field: np.ndarray  # complex (scene, vertical and horizontal), of unit power
    tag_lobe: np.ndarray  # complex (scene, xyz): the tag's gain in direction u is 1 + tag_lobe . u
    tag_dipole: np.ndarray  # (scene, xyz): the axis of a dipole that adds to `tag_field`, as long as its gain
    wall_loss_factor: np.ndarray  # what walls and slabs really take, over what the site file says
    echo: np.ndarray  # the diffuse echoes, as a share of the direct path's amplitude at 7.5 m
    level_dbm: np.ndarray  # at 1 m, on the boresight
    noise_dbm: np.ndarray  # the receiver's noise floor
    pattern_exponent: np.ndarray  # an element's amplitude is ((1 + cos off boresight) / 2) ^ (1 + this)
    back_lobe: np.ndarray  # the least that this amplitude falls to, behind the board
    #: From 0, an array as in a textbook, to 1, a small board whose elements disturb each other.
    roughness: np.ndarray
    port_gain: np.ndarray  # (scene, polarization): for the traced paths; diffuse echoes reach both ports alike
    coupling: np.ndarray  # complex (scene, polarization, yz): between neighbouring elements
    aperture: np.ndarray  # (scene, polarization, yz): the array's electrical size over its drawn one
    squint: np.ndarray  # (scene, polarization, yz): what unequal feed lines add to the direction cosines

    @property
    def traits(self) -> np.ndarray:
        """(scene, trait): what lasts from fix to fix in a real site, to condition a network on. The first is 1.

        The numbers below only shift and scale each trait to a mean near 0 and a spread near 1.
        """
        surfaces = np.log(np.minimum(self.permittivity, 50)) - 1.7
        traits = [
            np.ones(len(self)),
            3 * self.roughness - 1,
            np.log(self.echo) + 2,
            np.log(self.obstacles_per_m) + 3.7,
            self.obstacle_db / 9 - 2.3,
            np.log(self.back_lobe) + 1,
            self.pattern_exponent - 1,
            3 * surfaces[:, :4].mean(axis=1),
            1.5 * surfaces[:, 4:],
            2 * np.tanh(4 * self.margin_m.reshape(-1, 6)) - 0.5,
            10 * self.squint.mean(axis=1),
            10 * (self.aperture.mean(axis=(1, 2)) - 1),
        ]
        return np.column_stack(traits).astype(np.float32)


@dataclass(frozen=True)
class BoardErrors(Columns):
    """How single anchors differ from the site file."""

    shift_m: np.ndarray  # (board, xyz)
    turn_rad: np.ndarray  # (board, xyz): a small rotation
    level_db: np.ndarray  # (board,): the error of its RSSI
    element_gain: np.ndarray  # complex (board, polarization, element)
    element_shift_m: np.ndarray  # (board, yz, element): of the phase centres
    leakage: np.ndarray  # complex (board, polarization, element): from the other polarisation


def draw_conditions(site: Site, rng: np.random.Generator, count: int) -> Conditions:
    """Draw scenes that fit a site file, from a bare hall with ideal arrays to a crowded room with poor ones."""
    box_m = np.array(
        [np.minimum(site.area.min_m, site.positions_m.min(0)), np.maximum(site.area.max_m, site.positions_m.max(0))]
    )
    # Nearly half of the boards are smooth (0), and a few are as rough as can be (1).
    roughness = np.clip(uniform(rng, -0.9, 1.15, count), 0, 1)
    rough = roughness[:, None, None]
    # The area is often only a part of the room, whose walls are then about 2 m beyond it. Others are a few cm off.
    larger = rng.random((count, 1, 1)) < 0.2 + 0.3 * rough
    margin_m = larger * rng.exponential(1, (count, 2, 3)) * [[2, 2, 0], [2, 2, 0.3]]
    margin_m += rng.normal(0, 0.04, (count, 2, 3))
    # How far the tag's polarisation leans from the vertical.
    slant_rad = uniform(rng, 0.1, 1.3, count)
    return Conditions(
        walls_m=box_m + margin_m * [[-1], [1]],
        margin_m=margin_m,
        # From 2.2 (wood, plaster) to 11 (damp concrete). One surface in twenty reflects like metal.
        permittivity=np.exp(uniform(rng, 0.8, 2.4, count, 6) + 3 * (rng.random((count, 6)) < 0.05)).astype(np.float32),
        reflectivity=uniform(rng, 0.75, 1.15, count, 6) * phasor(0.3 * normal(rng, count, 6)),
        # From one obstacle in 200 m to one in 8 m.
        obstacles_per_m=np.exp(uniform(rng, -5.3, -2.1, count)),
        obstacle_db=uniform(rng, 6, 36, count),
        tag_field=np.stack([np.cos(slant_rad), np.sin(slant_rad) * phasor(uniform(rng, 0, 2 * np.pi, count))], 1),
        tag_lobe=(0.1 + 0.5 * roughness[:, None]) * complex_normal(rng, count, 3),
        tag_dipole=np.zeros((count, 3), np.float32),
        # A wall of one material loses a quarter more or less from one building to the next.
        wall_loss_factor=np.exp(0.25 * normal(rng, count)) if site.building.barriers else np.ones(count, np.float32),
        echo=uniform(rng, 0.03, 0.12, count) + roughness * uniform(rng, 0.1, 0.7, count),
        # A tag of 0 dBm gives -40 dBm at 1 m; tags and antennas differ by 10 dB either way, and small boards lose more.
        level_dbm=uniform(rng, -50, -30, count) - 8 * roughness,
        noise_dbm=uniform(rng, -104, -88, count),
        pattern_exponent=uniform(rng, -0.5, 2, count) + roughness,
        back_lobe=amplitude(np.minimum(uniform(rng, -22, 5, count), 0)),
        roughness=roughness,
        port_gain=amplitude((0.5 + 4 * roughness[:, None]) * normal(rng, count, 2)),
        coupling=0.2 * rough * complex_normal(rng, count, 2, 2),
        # Measured boards draw bearings towards the boresight, as a smaller array would.
        aperture=1 + rough * (-0.03 + 0.06 * normal(rng, count, 1, 1) + 0.04 * normal(rng, count, 2, 2)),
        squint=rough * (0.05 * normal(rng, count, 1, 2) + 0.03 * normal(rng, count, 2, 2)),
    )


def ordinary_conditions(site: Site, rng: np.random.Generator) -> Conditions:
    """Draw one scene of an ordinary room and decent hardware, not one of the extremes that training is ready for."""
    scenes = draw_conditions(site, rng, 256)
    ordinary = (scenes.roughness < 0.1) & (scenes.permittivity.max(axis=1) < 10)
    usual = {"level_dbm": -38, "noise_dbm": -98, "back_lobe": 0.1, "pattern_exponent": 1.5, "wall_loss_factor": 1}
    return replace(scenes[ordinary][:1], **{name: np.array([value], np.float32) for name, value in usual.items()})


def draw_boards(rng: np.random.Generator, roughness: np.ndarray, elements: int) -> BoardErrors:
    """Draw a board for each roughness (board,).

    A smooth one is 2 cm and half a degree off its pose, with elements that differ by 2 to 7 degrees of phase. The
    roughest is 3 degrees off, with 7 degrees more between its elements, whose phase centres stray by 4 mm.
    """
    count, rough = len(roughness), roughness[:, None, None]
    error = uniform(rng, 0.03, 0.12, count, 1, 1) + 0.12 * rough
    shape = (count, 2, elements)
    return BoardErrors(
        shift_m=0.02 * normal(rng, count, 3),
        turn_rad=(0.008 + 0.045 * roughness[:, None]) * normal(rng, count, 3),
        level_db=3 * roughness * normal(rng, count),
        element_gain=np.exp(0.8 * error * normal(rng, *shape) + 0.2 * normal(rng, count, 1, 1))
        * phasor(error * normal(rng, *shape)),
        element_shift_m=0.004 * rough * normal(rng, *shape),
        leakage=(0.02 + 0.15 * rough) * complex_normal(rng, *shape),
    )


def draw_scatterers(rng: np.random.Generator, near_m: np.ndarray, scenes: Conditions) -> tuple[np.ndarray, np.ndarray]:
    """Draw scatterers about points (point, xyz), each in its own scene or all in one.

    Returns their positions (point, scatterer, xyz) and complex strengths in metres (point, scatterer, polarization).
    """
    count, walls_m = len(near_m), scenes.walls_m
    position_m = near_m[:, None] + normal(rng, count, SCATTERERS, 3) * _SCATTERER_SPREAD_M
    # A strength is the square root of a radar cross-section over 4 pi: from 0.05 m2 (a chair) to 3 m2 (a cabinet).
    strength_db = uniform(rng, -24, -6, count, 1, 1) + 10 * scenes.roughness[:, None, None]
    strength_m = amplitude(strength_db) * complex_normal(rng, count, SCATTERERS, 2)
    return np.clip(position_m, walls_m[:, :1], walls_m[:, 1:]), strength_m
