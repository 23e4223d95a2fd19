"""All that a site file does not say about a room and its hardware, drawn at random.

The ranges are wide on purpose: a model trained on them must not come to depend on any one site.
"""

from dataclasses import dataclass, replace

import numpy as np

from crossfix.shared.columns import Columns
from crossfix.shared.geometry import phasor
from crossfix.shared.site import Site

#: Each link has this many point echoes, off the furniture and people near its tag.
SCATTERERS = 5
#: The length of `Conditions.traits`.
TRAITS = 17
#: How far (xyz) scatterers stand from the tag, as standard deviations.
_SCATTERER_SPREAD_M = np.array([2.5, 2.5, 0.8])
#: The errors (xyz) of a taped site file, as standard deviations: of an anchor's place and turn, and of a surface.
_TAPED_PLACE_M, _TAPED_TURN_RAD = np.array([0.08, 0.08, 0.03]), np.radians([2, 2, 4])
_TAPED_SURFACE_M = np.array([0.05, 0.05, 0])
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


@dataclass(frozen=True)
class Conditions(Columns):
    """A room, a make of tag and a make of board to each row. Every field is (scene,) unless it says otherwise."""

    box_m: np.ndarray  # (scene, low and high, xyz): the area with its margins, which holds the scatterers
    margin_m: np.ndarray  # (scene, low and high, xyz): how far surfaces that are not drawn lie beyond the site's end
    wall_shift_m: np.ndarray  # (scene, low and high, xyz): how far any surface lies beyond its place in the site file
    taped: np.ndarray  # bool: the site file is from a tape measure and an eye, with errors beyond `slack_m`
    slack_m: np.ndarray  # how far walls and anchors are from where the site file has them, as a standard deviation
    permittivity: np.ndarray  # (scene, surface): x low, x high, y low, y high, floor, ceiling
    reflectivity: np.ndarray  # complex (scene, surface): what roughness and thickness do to the Fresnel coefficient
    #: From 0, a room of smooth surfaces alone, to 1, one that is full of things that scatter.
    clutter: np.ndarray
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
    element_error: np.ndarray  # how much elements differ, in radians of phase and nearly as much in nepers of gain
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
            3 * self.clutter - 1,
            4 * self.roughness - 0.7,
            np.log(self.echo) + 2,
            np.log(self.obstacles_per_m) + 3.7,
            self.obstacle_db / 9 - 2.3,
            np.log(self.back_lobe) + 1,
            self.pattern_exponent - 1,
            3 * surfaces[:, :4].mean(axis=1),
            1.5 * surfaces[:, 4:],
            2 * np.tanh(self.margin_m[..., :2].mean(axis=(1, 2))) - 0.5,
            np.log(self.slack_m + _TAPED_PLACE_M[0] * self.taped) + 4.5,
            20 * self.element_error - 2.4,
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
    # Half of the rooms are bare (0), and a few as cluttered as can be (1). Where a room was measured, its echoes
    # disturbed the IQ far more than the boards did, so few boards are as rough as their room is cluttered.
    clutter = np.clip(uniform(rng, -1.1, 1.15, count), 0, 1)
    roughness = np.where(rng.random(count) < 0.08, 1, clutter) * uniform(rng, 0, 1, count) ** 1.5
    # Measured boards draw bearings towards the boresight, as a smaller array would, and a little to one side.
    # Calibration halves what is left of a board's distortion, and slightly overdoes the first: it counts the pull of
    # the floor's echo in.
    calibrated = all(each.describes_board for each in site.calibrations)
    left, inwards = (0.5, -0.02) if calibrated else (1, 0.06)
    # `unknown` scales what only rough boards have, and `measured` what any board has in a cluttered room.
    unknown, measured = left * roughness[:, None, None], np.maximum(clutter, roughness)[:, None, None]
    # From a laser's 2 mm to a tape measure's 5 cm.
    slack_m = np.exp(uniform(rng, -7, -3, count) + 2 * clutter).clip(0.002, 0.05)
    # The area is often only a part of the room, whose walls are then about 2 m beyond it.
    larger = rng.random((count, 1, 1)) < 0.15 + 0.4 * clutter[:, None, None]
    margin_m = larger * rng.exponential(1, (count, 2, 3)) * [[2, 2, 0], [2, 2, 0.3]]
    margin_m += slack_m[:, None, None] * normal(rng, count, 2, 3)
    # How far the tag's polarisation leans from the vertical.
    slant_rad = uniform(rng, 0.1, 1.3, count)
    # One surface in 25 reflects like metal, and so do the desks, raised floor and ceiling of many an office.
    metal = rng.random((count, 6)) < 0.04 + clutter[:, None] * [0, 0, 0, 0, 0.55, 0.25]
    return Conditions(
        box_m=box_m + margin_m * [[-1], [1]],
        margin_m=margin_m,
        wall_shift_m=np.zeros((count, 2, 3)),
        taped=np.zeros(count, bool),
        slack_m=slack_m,
        # From 2.2 (wood, plaster) to 11 (damp concrete).
        permittivity=np.exp(uniform(rng, 0.8, 2.4, count, 6) + 3 * metal).astype(np.float32),
        reflectivity=uniform(rng, 0.75, 1.15, count, 6) * phasor(0.3 * normal(rng, count, 6)),
        clutter=clutter,
        # From one obstacle in 200 m to one in 8 m.
        obstacles_per_m=np.exp(uniform(rng, -5.3, -2.1, count)),
        obstacle_db=uniform(rng, 6, 36, count),
        tag_field=np.stack([np.cos(slant_rad), np.sin(slant_rad) * phasor(uniform(rng, 0, 2 * np.pi, count))], 1),
        tag_lobe=(0.1 + 0.5 * clutter[:, None]) * complex_normal(rng, count, 3),
        tag_dipole=np.zeros((count, 3), np.float32),
        # A wall of one material loses a quarter more or less from one building to the next.
        wall_loss_factor=np.exp(0.25 * normal(rng, count)) if site.building.barriers else np.ones(count, np.float32),
        echo=uniform(rng, 0.02, 0.1, count) + clutter * uniform(rng, 0.2, 0.9, count),
        # A tag of 0 dBm gives -40 dBm at 1 m; tags and antennas differ by 10 dB either way, and small boards lose more.
        level_dbm=uniform(rng, -50, -30, count) - 8 * clutter,
        noise_dbm=uniform(rng, -104, -88, count),
        pattern_exponent=uniform(rng, -0.5, 2, count),
        back_lobe=amplitude(np.minimum(uniform(rng, -22, 5, count), 0)),
        roughness=roughness,
        element_error=uniform(rng, 0.03, 0.15, count) + 0.12 * unknown[:, 0, 0],
        port_gain=amplitude((0.5 + 4 * clutter[:, None]) * normal(rng, count, 2)),
        coupling=0.2 * unknown * complex_normal(rng, count, 2, 2),
        aperture=(1 - measured * inwards)
        + left * 0.04 * measured * normal(rng, count, 1, 1)
        + 0.05 * unknown * normal(rng, count, 2, 2),
        squint=left * 0.045 * measured * normal(rng, count, 1, 2) + 0.03 * unknown * normal(rng, count, 2, 2),
    )


def with_taped_walls(scenes: Conditions, taped: np.ndarray, rng: np.random.Generator) -> Conditions:
    """Give some scenes (scene,) a site file from a tape measure. `with_taped_poses` does the rest."""
    shift_m = taped[:, None, None] * _TAPED_SURFACE_M * normal(rng, len(taped), 2, 3)
    return replace(scenes, taped=taped, wall_shift_m=shift_m)


def with_taped_poses(boards: BoardErrors, scenes: Conditions, rng: np.random.Generator) -> BoardErrors:
    """Move and turn the boards of the taped scenes."""
    shift, turn = scenes.taped[:, None] * normal(rng, 2, len(scenes), 3)
    shift_m, turn_rad = boards.shift_m + _TAPED_PLACE_M * shift, boards.turn_rad + _TAPED_TURN_RAD * turn
    return replace(boards, shift_m=shift_m, turn_rad=turn_rad)


def ordinary_conditions(site: Site, rng: np.random.Generator) -> Conditions:
    """Draw one scene of an ordinary room and decent hardware, not one of the extremes that training is ready for."""
    scenes = draw_conditions(site, rng, 256)
    ordinary = (scenes.clutter + scenes.roughness == 0) & (scenes.permittivity.max(axis=1) < 10)
    usual = {"level_dbm": -38, "noise_dbm": -98, "back_lobe": 0.1, "pattern_exponent": 1.5, "wall_loss_factor": 1}
    usual |= {"slack_m": 0.02, "element_error": 0.075}
    return replace(scenes[ordinary][:1], **{name: np.array([value], np.float32) for name, value in usual.items()})


def draw_boards(rng: np.random.Generator, scenes: Conditions, elements: int) -> BoardErrors:
    """Draw a board for each scene.

    A smooth one is half a degree off its pose. The roughest is 3 degrees off, and its phase centres stray by 4 mm.
    """
    count, roughness, measured = len(scenes), scenes.roughness, np.maximum(scenes.clutter, scenes.roughness)
    rough, error = roughness[:, None, None], scenes.element_error[:, None, None]
    shape = (count, 2, elements)
    return BoardErrors(
        shift_m=scenes.slack_m[:, None] * normal(rng, count, 3),
        turn_rad=(0.008 + 0.045 * roughness[:, None]) * normal(rng, count, 3),
        level_db=2.5 * measured * normal(rng, count),
        element_gain=np.exp(0.8 * error * normal(rng, *shape) + 0.2 * normal(rng, count, 1, 1))
        * phasor(error * normal(rng, *shape)),
        element_shift_m=0.004 * rough * normal(rng, *shape),
        leakage=(0.02 + 0.17 * measured[:, None, None]) * complex_normal(rng, *shape),
    )


def draw_scatterers(rng: np.random.Generator, near_m: np.ndarray, scenes: Conditions) -> tuple[np.ndarray, np.ndarray]:
    """Draw scatterers about points (point, xyz), each in its own scene or all in one.

    Returns their positions (point, scatterer, xyz) and complex strengths in metres (point, scatterer, polarization).
    """
    count, box_m = len(near_m), scenes.box_m
    position_m = near_m[:, None] + normal(rng, count, SCATTERERS, 3) * _SCATTERER_SPREAD_M
    # A strength is the square root of a radar cross-section over 4 pi: from 0.05 m2 (a chair) to 3 m2 (a cabinet).
    strength_db = uniform(rng, -24, -6, count, 1, 1) + 7 * scenes.clutter[:, None, None]
    strength_m = amplitude(strength_db) * complex_normal(rng, count, SCATTERERS, 2)
    return np.clip(position_m, box_m[:, :1], box_m[:, 1:]), strength_m
