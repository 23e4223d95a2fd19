"""Beliefs that no Gaussian describes, as clouds of particles: a particle filter, for many tags at once.

A particle is a place, a mode of `motion`, and a Gaussian belief of the velocity given the path that it took
(Rao-Blackwellisation), so that only the place has to be drawn. Random numbers come from a fixed table, by each track's
own count of steps. So a track depends on its own packets alone, and not on their batches.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from crossfix.locating.fixes import radius95_m
from crossfix.locating.tracking import motion
from crossfix.locating.tracking.matrices import EYE, root
from crossfix.shared.columns import Columns

PARTICLES = 256
#: By mode: the spectral density of acceleration.
ACCELERATION_M2_S3 = np.array([0.0, 0.01, 0.3], np.float32)
#: The variance of the speed along each axis with which a standing tag sets off.
SETTING_OFF_M2_S2 = 0.3
#: A cloud notes when this many anchors were last heard. An anchor's place is its index modulo this.
ANCHOR_PLACES = 32
#: The time in which a particle's height forgets its value.
HEIGHT_S = 30.0
_ROWS = 251
_random = np.random.default_rng(0)
#: (row, draw, particle). Neighbours are mostly copies of one particle, and get opposite draws.
_NORMAL = _random.standard_normal((_ROWS, 5, PARTICLES // 2), np.float32).repeat(2, axis=2)
_NORMAL[..., 1::2] *= -1
_EVEN = _random.random((_ROWS, PARTICLES), np.float32)
_NEXT_MODE = (motion.SWITCH_HZ.cumsum(axis=1) / motion.SWITCH_HZ.sum(axis=1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True)
class Clouds(Columns):
    """The particles of some tracks. They all weigh the same."""

    origin_m: np.ndarray  # (tag, xy): places count from here, which keeps them precise in float32
    steps: np.ndarray  # (tag,)
    heard_s: np.ndarray  # (tag, place)
    xy_m: np.ndarray  # (tag, xy, particle)
    #: (tag, particle): the height, in standard deviations from the one that the track has learned
    height: np.ndarray
    velocity_m_s: np.ndarray  # (tag, xy, particle)
    speed_m2_s2: np.ndarray  # (tag, particle): the variance of each part of the velocity
    mode: np.ndarray  # int8 (tag, particle)

    @classmethod
    def about(cls, belief: motion.Belief) -> Self:
        """Draw clouds from the beliefs of Kalman filters."""
        tags, (mean, covariance_m2) = len(belief), belief.summary()
        tag = np.arange(tags)[:, None]
        mode = (_EVEN[0, :, None] > belief.modes.cumsum(axis=1)[:, None, :-1]).sum(axis=2).astype(np.int8)
        speed_m2_s2 = np.trace(belief.covariance[..., motion.VELOCITY, motion.VELOCITY], axis1=2, axis2=3) / 2
        return cls(
            mean[:, motion.POSITION],
            np.ones(tags, int),
            np.full((tags, ANCHOR_PLACES), -np.inf),
            root(covariance_m2).astype(np.float32) @ _NORMAL[0, :2],
            np.tile(_NORMAL[0, 2], (tags, 1)),
            belief.mean[tag, mode, motion.VELOCITY].mT.astype(np.float32),
            speed_m2_s2[tag, mode].astype(np.float32),
            mode,
        )

    def moved(self, step_s: np.ndarray, drift_m2: np.ndarray) -> Self:
        """Move each cloud on by some time (tag,). Each particle also drifts, by a covariance (tag, xy, xy)."""
        normal, even = _NORMAL[self.steps % _ROWS], _EVEN[self.steps % _ROWS]
        step_s = step_s.astype(np.float32)[:, None]
        leaving = -np.expm1(-motion.SWITCH_HZ.sum(axis=1, dtype=np.float32)[self.mode] * step_s)
        tag, particle = np.nonzero(even < leaving)
        mode, before = self.mode.copy(), self.mode[tag, particle]
        mode[tag, particle] = ((even / (leaving + 1e-30))[tag, particle, None] > _NEXT_MODE[before]).sum(axis=1)
        moves = mode != motion.STANDING
        speed_m2_s2 = np.where(self.mode == motion.STANDING, SETTING_OFF_M2_S2, self.speed_m2_s2) * moves
        velocity_m_s, shaken_m2_s2 = self.velocity_m_s * moves[:, None], ACCELERATION_M2_S3[mode] * step_s

        # Draw the mean velocity over the step. The velocity at its end is Gaussian, given that.
        deviation_m_s = np.sqrt(speed_m2_s2 + shaken_m2_s2 / 3) + 1e-9
        gain_m_s = (speed_m2_s2 + shaken_m2_s2 / 2) / deviation_m_s
        xy_m = self.xy_m + step_s[:, None] * (velocity_m_s + deviation_m_s[:, None] * normal[:, :2])
        xy_m += root(drift_m2).astype(np.float32) @ normal[:, 2:4]
        kept = np.exp(-step_s / HEIGHT_S)
        return replace(
            self,
            steps=self.steps + 1,
            xy_m=xy_m,
            height=kept * self.height + np.sqrt(1 - kept**2) * normal[:, 4],
            velocity_m_s=velocity_m_s + gain_m_s[:, None] * normal[:, :2],
            speed_m2_s2=np.maximum(speed_m2_s2 + shaken_m2_s2 - gain_m_s**2, 0),
            mode=mode,
        )

    def reseed(self, tags: np.ndarray, count: int, xy_m: np.ndarray, covariance_m2: np.ndarray) -> np.ndarray:
        """Draw some particles of some tags anew, about places (tag, xy), in place. Return which (particle,)."""
        particles = slice(0, None, PARTICLES // count)
        drawn_m = root(covariance_m2) @ _NORMAL[(self.steps[tags] + _ROWS // 2) % _ROWS, :2, particles]
        self.xy_m[tags, :, particles] = drawn_m + (xy_m - self.origin_m[tags])[..., None]
        return np.arange(PARTICLES)[particles]

    def resampled(self, weight: np.ndarray, origin_m: np.ndarray) -> Self:
        """Copy each particle as often as its weight (tag, particle) says (systematic resampling), about new origins."""
        total = weight.cumsum(axis=1, dtype=float)
        edges = np.floor(total / total[:, -1:] * PARTICLES + _EVEN[self.steps % _ROWS, :1]).astype(int)
        picked = np.arange(weight.size).repeat(np.diff(edges, prepend=0).ravel()).reshape(weight.shape)
        pairs = picked[:, None] + PARTICLES * (np.arange(len(self))[:, None, None] + np.arange(2)[:, None])
        return type(self)(
            origin_m,
            self.steps,
            self.heard_s,
            self.xy_m.take(pairs) + (self.origin_m - origin_m).astype(np.float32)[..., None],
            self.height.take(picked),
            self.velocity_m_s.take(pairs),
            self.speed_m2_s2.take(picked),
            self.mode.take(picked),
        )

    def summary(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Sum up weighted clouds. Return their middles (tag, xy), velocities (tag, xy) and heights (tag,), and
        covariances (tag, xy, xy) whose radius holds 95% of them.

        The middle is near the geometric median, which has the least mean error and does not fall between two peaks.
        """
        near = weight
        for _ in range(4):
            middle_m = np.matvec(self.xy_m, near / near.sum(axis=1, keepdims=True))
            offset_m = self.xy_m - middle_m[..., None]
            distance_m = np.sqrt(np.square(offset_m).sum(axis=1))
            near = weight / (distance_m + np.vecdot(weight, distance_m)[:, None] / 4 + 1e-6)
        near /= near.sum(axis=1, keepdims=True)
        order = distance_m.argsort(axis=1) + PARTICLES * np.arange(len(self))[:, None]
        edge = order[np.arange(len(self)), (weight.take(order).cumsum(axis=1) < 0.95).sum(axis=1)]
        radius_m = distance_m.take(edge)
        covariance_m2 = (offset_m * (weight * (distance_m <= radius_m[:, None]))[:, None]) @ offset_m.mT + 1e-6 * EYE
        covariance_m2 *= np.square((radius_m + 1e-3) / radius95_m(covariance_m2))[:, None, None]
        return self.origin_m + middle_m, np.matvec(self.velocity_m_s, near), np.vecdot(near, self.height), covariance_m2
