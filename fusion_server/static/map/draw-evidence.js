// Why the selected tag is where it is: its likelihood map, and each anchor's bearing or range.

import { isOutside } from "../floors.js";
import { isFarOff } from "../inspection.js";
import { dotted, level } from "../util.js";
import { faded, rgbOf } from "./palette.js";

/** The likelihood map fades out over this many powers of ten below its peak. */
const DECADES = 4;
/** A bearing fades out over this length past the tag. */
const OVERSHOOT_M = 1.5;
/** A likelihood map's core is its cells above this share of the peak. */
const CORE_SHARE = 0.01;
/** The loupe opens when the core or the 95% circle is smaller than the first radius, and closes above the second. */
const [LOUPE_OPENS_PX, LOUPE_CLOSES_PX] = [12, 17];
const LOUPE_PX = 60;
const RING_LEVELS_DBM = [-80, -65];

const shadings = new WeakMap();
/** The id of the tag whose loupe is open. */
let enlarged = null;

/** Only the `anchors` that are on the map get their bearing or range. */
export function drawEvidence(pen, { bearings, likelihood }, position, anchors) {
  const { view } = pen;
  pen.within(isOutside(position) ? [0, 0, view.width, view.height] : view.siteRectangle, () => {
    if (likelihood)
      pen.context.drawImage(shadingOf(pen, likelihood).picture, ...view.rectangle(shadingOf(pen, likelihood)));
    drawMeasurements(pen, bearings, position, anchors);
  });
}

/** A likelihood map that the tag's own dot would hide is drawn again in a corner, enlarged. */
export function drawLoupe(pen, likelihood, mark) {
  const { context, view, palette } = pen;
  const shading = shadingOf(pen, likelihood);
  const size = Math.min(shading.core_m * view.scale, mark.radius);
  enlarged = size < (enlarged === mark.id ? LOUPE_CLOSES_PX : LOUPE_OPENS_PX) && mark.beyond === null ? mark.id : null;
  if (enlarged === null) return;
  const radius = Math.min(LOUPE_PX, view.width / 9);
  const [x, y] = [view.width - radius - 16, radius + 68]; // Under the zoom buttons.
  const times = Math.max(Math.round((0.5 * radius) / size), 2);
  context.save();
  pen.circle(x, y, radius, palette.floor);
  context.clip();
  context.translate(x, y);
  context.scale(times, times);
  context.translate(-view.x(shading.peak_m[0]), -view.y(shading.peak_m[1]));
  context.drawImage(shading.picture, ...view.rectangle(shading));
  context.restore();
  pen.circle(x, y, radius, null, faded(palette.chosen, 0.7), 1.25);
  pen.label(`Likelihood, ${times}×`, [[x, y + radius, 0]], palette.floor, { plate: palette.chosen, size: 11 });
  pen.reserve(x, y, radius);
}

/** Ring the anchors that say only how strongly they hear a tag, with more rings for a stronger signal. */
export function drawHearing(pen, { heard }, anchors) {
  const { view, palette } = pen;
  for (const { anchor, rssi_dbm } of heard) {
    const position_m = anchors.find(({ id }) => id === anchor)?.position_m;
    if (!position_m) continue;
    const [x, y] = [view.x(position_m[0]), view.y(position_m[1])];
    const rings = 1 + RING_LEVELS_DBM.filter((least_dbm) => rssi_dbm !== null && rssi_dbm >= least_dbm).length;
    for (let ring = 1; ring <= rings; ring++)
      pen.circle(x, y, 10 + 8 * ring, faded(palette.chosen, 0.07), faded(palette.chosen, 0.9 / ring), 1.5);
    pen.label(dotted(anchor, level(rssi_dbm)), [[x, y - 26 - 8 * rings, 0, -1]], palette.floor, {
      plate: palette.chosen,
      weight: 620,
    });
  }
}

/** A minute of a tag's own fixes as dots, and of one packet the fix, the track and what each anchor said. */
export function drawInspection(pen, { packets, packet }, anchors, shows) {
  const { view, palette } = pen;
  const at = ({ x_m, y_m }) => [view.x(x_m), view.y(y_m)];
  for (const { fix } of packets) if (fix && shows(fix)) pen.circle(...at(fix), 2, faded(palette.ink, 0.3));
  const { fix, track, anchors: said } = packet;
  const middle_m = (axis) => anchors.reduce((sum, { position_m }) => sum + position_m[axis], 0) / anchors.length;
  const place = track ?? fix ?? { x_m: middle_m(0), y_m: middle_m(1), z_m: middle_m(2) };
  for (const each of said)
    drawMeasurements(pen, [each], place, anchors, isFarOff(each) || !each.trusted ? palette.bad : palette.tag);
  drawHearing(pen, { heard: said.filter(({ direction, range_m }) => !direction && range_m === null) }, anchors);
  if (track && shows(track)) pen.circle(...at(track), 5, palette.floor, palette.chosen, 2);
  if (!fix || !shows(fix)) return;
  const [x, y] = at(fix);
  pen.circle(x, y, fix.radius95_m * view.scale, null, faded(palette.ink, 0.5), 1, [2, 3]);
  for (const side of [-6, 6]) pen.line(x - 6, y - side, x + 6, y + side, palette.ink, 2);
}

function drawMeasurements(pen, bearings, position, anchors, colour = pen.palette.chosen) {
  const places = new Map(anchors.map(({ id, position_m }) => [id, position_m]));
  for (const { anchor, direction, range_m } of bearings) {
    const from_m = places.get(anchor);
    if (!from_m) continue;
    const offset_m = [position.x_m, position.y_m, position.z_m].map((value_m, axis) => value_m - from_m[axis]);
    if (direction) drawBearing(pen, from_m, direction, Math.hypot(...offset_m), colour);
    if (range_m > Math.abs(offset_m[2]))
      drawRange(pen, from_m, offset_m, Math.sqrt(range_m ** 2 - offset_m[2] ** 2), colour);
  }
}

/** The ray as seen from above. */
function drawBearing(pen, [x_m, y_m], direction, distance_m, colour) {
  const { context, view } = pen;
  const length_m = distance_m + OVERSHOOT_M;
  const ends = [view.x(x_m), view.y(y_m), view.x(x_m + direction[0] * length_m), view.y(y_m + direction[1] * length_m)];
  const stroke = context.createLinearGradient(...ends);
  stroke.addColorStop(0, faded(colour, 0.3));
  stroke.addColorStop(distance_m / length_m, faded(colour, 0.8));
  stroke.addColorStop(1, faded(colour, 0));
  pen.line(...ends, stroke, 1.5);
}

/** The part of the range's circle, at the tag's height, that passes the tag. */
function drawRange(pen, [x_m, y_m], offset_m, radius_m, colour) {
  const { context, view } = pen;
  const towards = Math.atan2(-offset_m[1], offset_m[0]);
  const spread = Math.min(1.5 / radius_m, Math.PI);
  context.beginPath();
  context.arc(view.x(x_m), view.y(y_m), radius_m * view.scale, towards - spread, towards + spread);
  pen.paint(null, faded(colour, 0.6), 1.25, [4, 4]);
}

/** Return a likelihood map's {picture, min_m, max_m}, its peak's place, and how far from there its core reaches. */
function shadingOf(pen, likelihood) {
  if (shadings.has(likelihood)) return shadings.get(likelihood);
  const { min_m, cell_m, probability } = likelihood;
  const [columns, cells] = [probability[0].length, probability.flat()];
  const centreOf = (cell) =>
    [cell % columns, Math.floor(cell / columns)].map((index, axis) => min_m[axis] + (index + 0.5) * cell_m);
  const peak = cells.reduce((most, chance) => Math.max(most, chance));
  const peak_m = centreOf(cells.indexOf(peak));
  const fromPeak_m = (cell) => Math.hypot(...centreOf(cell).map((value_m, axis) => value_m - peak_m[axis]));
  const core_m =
    cell_m +
    cells.reduce(
      (most_m, chance, cell) => (chance > CORE_SHARE * peak ? Math.max(most_m, fromPeak_m(cell)) : most_m),
      0,
    );
  const max_m = [min_m[0] + columns * cell_m, min_m[1] + probability.length * cell_m];
  const shading = { picture: pictureOf(probability, peak, pen.palette.chosen), min_m, max_m, peak_m, core_m };
  shadings.set(likelihood, shading);
  return shading;
}

/** One pixel to a cell. The rows of `probability` run from the bottom. */
function pictureOf(probability, peak, colour) {
  const image = new ImageData(probability[0].length, probability.length);
  const cells = probability.toReversed().flat();
  const rgb = rgbOf(colour);
  cells.forEach((chance, cell) => {
    image.data.set(rgb, 4 * cell);
    image.data[4 * cell + 3] = 135 * Math.max(1 + Math.log10(chance / peak) / DECADES, 0) ** 2;
  });
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
