"""What an antenna array makes of the paths that reach it."""

import numpy as np

from crossfix.shared.geometry import WAVENUMBER_RAD_M, phasor
from crossfix.simulator.conditions import BoardErrors, Conditions, amplitude, complex_normal, normal
from crossfix.simulator.paths import Paths, norm

#: A weaker packet is not reported.
SENSITIVITY_DBM = -92.0
#: Phase noise and quantisation, as a share of the signal's amplitude, and what the roughest board adds to that.
_DISTORTION, _ROUGH_DISTORTION = 0.04, 0.08
_RSSI_NOISE_DB = 0.8
#: Diffuse echoes fill a room, so they fade more slowly than the direct path: as 1 / (1.5 m + 0.8 x distance).
_DIFFUSE_NEAR_M, _DIFFUSE_SLOPE = 1.5, 0.8
#: Coupling is given for elements this far apart. Closer ones than the second figure couple no more strongly.
_COUPLING_AT_M, _CLOSEST_COUPLING_M = 0.04, 0.03
_MID_BAND_RAD_M = WAVENUMBER_RAD_M[17]


def receive(
    paths: Paths,
    weakening: np.ndarray,
    scenes: Conditions,
    boards: BoardErrors,
    rotation: np.ndarray,
    elements_m: np.ndarray,
    channel: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return IQ of unit power (link, channel, polarization, element) and RSSI (link, channel, polarization).

    `weakening` is (link, path), `rotation` (link, 3, 3) is world from anchor, and `channel` is (link, channel).
    All links have the one array, `elements_m` (element, yz).
    """
    # The anchor's true axes (link, axis, xyz), and the unit vectors towards each path in the world's and in those.
    axes = (rotation.mT + np.cross(boards.turn_rad[:, None], rotation.mT)).astype(np.float32)
    world = paths.arrival_m / norm(paths.arrival_m)
    local = axes @ world.transpose(1, 0, 2)  # (link, xyz, path)

    front = np.clip((1 + local[:, 0]) / 2, 1e-3, 1) ** (1 + scenes.pattern_exponent[:, None])
    gain = weakening * np.maximum(front, scenes.back_lobe[:, None])
    # Seen along a path, the anchor's upright is turned against the world's, which mixes the polarisations.
    up = axes[:, 2, :, None]
    cosine, sine = up[:, 2] - local[:, 2] * world[2] + 1e-6, up[:, 0] * world[1] - up[:, 1] * world[0]
    gain = gain / np.sqrt(cosine**2 + sine**2 + 1e-12)
    vertical, horizontal = paths.field * gain
    ports = np.stack([cosine * vertical + sine * horizontal, cosine * horizontal - sine * vertical], 1)

    # Each element sums the paths as plane waves, delayed by their lengths and by where its phase centre lies. The
    # complex product is written out, since real matrix products are several times faster.
    wavenumber = WAVENUMBER_RAD_M.astype(np.float32)[channel][..., None]
    waves = ports[:, None] * phasor(-wavenumber * paths.length_m[:, None])[:, :, None]
    centres_m = elements_m.T.astype(np.float32) * scenes.aperture[..., None] + boards.element_shift_m[:, None]
    lead_m = (local[:, None, 1:] + scenes.squint[..., None]).mT @ centres_m  # (link, polarization, path, element)
    phase_rad = wavenumber[..., None, None] * lead_m[:, None]
    parts = np.stack([waves.real, waves.imag], -2)
    even, odd = parts @ np.cos(phase_rad), parts @ np.sin(phase_rad)
    signal = (even[..., 0, :] - odd[..., 1, :]) + 1j * (even[..., 1, :] + odd[..., 0, :])

    echo = (scenes.echo / (_DIFFUSE_NEAR_M + _DIFFUSE_SLOPE * paths.length_m[:, 0]))[:, None, None, None]
    diffuse = complex_normal(rng, signal.size // len(elements_m), len(elements_m)) @ _diffusion(elements_m)
    # Echoes have lost their polarisation, so the port that hears the tag worse is also the more disturbed.
    signal = signal * scenes.port_gain[:, None, :, None] + echo * diffuse.reshape(signal.shape)

    # The board's faults: coupling between elements, leakage between ports, and unequal elements.
    neighbours = (signal.reshape(-1, len(elements_m)) @ _neighbourhood(elements_m)).reshape(2, *signal.shape)
    signal = signal + (neighbours * scenes.coupling.transpose(2, 0, 1)[:, :, None, :, None]).sum(axis=0)
    signal = (signal + boards.leakage[:, None] * signal[:, :, ::-1]) * boards.element_gain[:, None]

    thermal_power = amplitude(2 * (scenes.noise_dbm - scenes.level_dbm))[:, None, None, None]
    distortion = _DISTORTION + _ROUGH_DISTORTION * scenes.roughness[:, None, None, None]
    noise = np.sqrt(thermal_power + distortion**2 * _power(signal))
    signal = signal + noise * complex_normal(rng, *signal.shape)
    power = _power(signal)
    rssi_dbm = scenes.level_dbm[:, None, None] + 10 * np.log10(power[..., 0])
    rssi_dbm += _RSSI_NOISE_DB * normal(rng, *power.shape[:-1])
    rssi_dbm += boards.level_db[:, None, None]
    return signal / np.sqrt(power), rssi_dbm


def _power(signal: np.ndarray) -> np.ndarray:
    """Return the mean power (..., 1) over the last axis."""
    return (signal.real**2 + signal.imag**2) @ np.full((signal.shape[-1], 1), 1 / signal.shape[-1], np.float32)


def _neighbourhood(elements_m: np.ndarray) -> np.ndarray:
    """Return how strongly elements couple (yz, element, element): about 1 at 4 cm along that axis, less beyond."""
    apart_m = elements_m.T[:, :, None] - elements_m.T[:, None]
    distance_m = np.maximum(np.hypot(*apart_m), _CLOSEST_COUPLING_M)
    delay = np.exp(-1j * _MID_BAND_RAD_M * distance_m)
    return ((apart_m / distance_m) ** 2 * (_COUPLING_AT_M / distance_m) ** 2 * delay).astype(np.complex64)


def _diffusion(elements_m: np.ndarray) -> np.ndarray:
    """Return the matrix (element, element) that turns white noise into echoes from all around."""
    distance_m = np.linalg.norm(elements_m[:, None] - elements_m, axis=2)
    # Such echoes correlate as sin(kd) / kd between elements d apart. This is the square root of that matrix.
    values, vectors = np.linalg.eigh(np.sinc(_MID_BAND_RAD_M * distance_m / np.pi))
    return (vectors * np.sqrt(np.maximum(values, 0))).T.astype(np.complex64)
