// Why the selected tag is where it is: its likelihood map, and each anchor's bearing or range.

import { faded } from "./palette.js";

/** The likelihood map fades out over this many powers of ten below its peak. */
const DECADES = 4;
/** A bearing fades out over this length past the tag. */
const OVERSHOOT_M = 1.5;

const pictures = new WeakMap();

export function drawEvidence(pen, { bearings, likelihood }, position, model) {
  if (likelihood) drawLikelihood(pen, likelihood);
  const places = new Map(model.anchors.map(({ id, position_m }) => [id, position_m]));
  for (const { anchor, direction, range_m } of bearings) {
    const from_m = places.get(anchor);
    if (!from_m) continue;
    const offset_m = [position.x_m, position.y_m, position.z_m].map((value_m, axis) => value_m - from_m[axis]);
    if (direction) drawBearing(pen, from_m, direction, Math.hypot(...offset_m));
    if (range_m > Math.abs(offset_m[2])) drawRange(pen, from_m, offset_m, Math.sqrt(range_m ** 2 - offset_m[2] ** 2));
  }
}

/** The ray as seen from above. */
function drawBearing(pen, [x_m, y_m], direction, distance_m) {
  const { context, view, palette } = pen;
  const length_m = distance_m + OVERSHOOT_M;
  const ends = [view.x(x_m), view.y(y_m), view.x(x_m + direction[0] * length_m), view.y(y_m + direction[1] * length_m)];
  const stroke = context.createLinearGradient(...ends);
  stroke.addColorStop(0, faded(palette.chosen, 0.3));
  stroke.addColorStop(distance_m / length_m, faded(palette.chosen, 0.8));
  stroke.addColorStop(1, faded(palette.chosen, 0));
  pen.line(...ends, stroke, 1.5);
}

/** The part of the range's circle, at the tag's height, that passes the tag. */
function drawRange(pen, [x_m, y_m], offset_m, radius_m) {
  const { context, view } = pen;
  const towards = Math.atan2(-offset_m[1], offset_m[0]);
  const spread = Math.min(1.5 / radius_m, Math.PI);
  context.beginPath();
  context.arc(view.x(x_m), view.y(y_m), radius_m * view.scale, towards - spread, towards + spread);
  pen.paint(null, faded(pen.palette.chosen, 0.6), 1.25, [4, 4]);
}

function drawLikelihood(pen, likelihood) {
  if (!pictures.has(likelihood)) pictures.set(likelihood, pictureOf(likelihood.probability, pen.palette.chosen));
  const picture = pictures.get(likelihood);
  const { min_m, cell_m } = likelihood;
  const max_m = [min_m[0] + picture.width * cell_m, min_m[1] + picture.height * cell_m];
  pen.context.drawImage(picture, ...pen.view.rectangle({ min_m, max_m }));
}

/** One pixel to a cell. The rows of `probability` run from the bottom. */
function pictureOf(probability, colour) {
  const image = new ImageData(probability[0].length, probability.length);
  const cells = probability.toReversed().flat();
  const peak = cells.reduce((most, chance) => Math.max(most, chance));
  const rgb = [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
  cells.forEach((chance, cell) => {
    image.data.set(rgb, 4 * cell);
    image.data[4 * cell + 3] = 135 * Math.max(1 + Math.log10(chance / peak) / DECADES, 0) ** 2;
  });
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
