// The heat map, the place that distances are measured from, and the way from there.

import { HEAT_RANGE } from "../heat.js";
import { clamp } from "../util.js";
import { faded, rgbOf } from "./palette.js";

/** Draw the cells of one floor that lie in the area: one pixel each, which the canvas smooths as it enlarges them. */
export function drawHeat(pen, { cells, cell_m, most_s }, area, floorName) {
  const { context, view, palette } = pen;
  const [first, last] = [area.min_m, area.max_m].map((corner_m) =>
    corner_m.slice(0, 2).map((value_m) => Math.floor(value_m / cell_m)),
  );
  const image = new ImageData(last[0] - first[0] + 1, last[1] - first[1] + 1);
  const [low, high] = [palette["heat-low"], palette["heat-high"]].map(rgbOf);
  for (const { floor, x_m, y_m, duration_s } of cells) {
    const [column, row] = [Math.floor(x_m / cell_m) - first[0], last[1] - Math.floor(y_m / cell_m)];
    if (floor !== floorName || column < 0 || column >= image.width || row < 0 || row >= image.height) continue;
    const share = clamp(1 + Math.log(duration_s / most_s) / Math.log(HEAT_RANGE), 0, 1);
    image.data.set(
      [...low.map((value, channel) => value + share * (high[channel] - value)), 60 + 180 * share],
      4 * (row * image.width + column),
    );
  }
  const picture = new OffscreenCanvas(image.width, image.height);
  picture.getContext("2d").putImageData(image, 0, 0);
  const box = { min_m: first.map((index) => index * cell_m), max_m: last.map((index) => (index + 1) * cell_m) };
  context.imageSmoothingQuality = "high";
  pen.within(view.rectangle(area), () => context.drawImage(picture, ...view.rectangle(box)));
}

export function drawOrigin(pen, { x_m, y_m }) {
  const [x, y, { ink }] = [pen.view.x(x_m), pen.view.y(y_m), pen.palette];
  pen.circle(x, y, 10, faded(ink, 0.08), ink, 1.5);
  for (const [right, down] of [
    [1, 0],
    [-1, 0],
    [0, 1],
    [0, -1],
  ])
    pen.line(x + 6 * right, y + 6 * down, x + 15 * right, y + 15 * down, ink, 1.5);
}

/** Draw the corners {x_m, y_m, floor} of a way. What lies on other floors is faint, and a label says where it goes on. */
export function drawWay(pen, way, floorName) {
  const { view, palette } = pen;
  way.slice(1).forEach((to, index) => {
    const from = way[index];
    const [start, end] = [from, to].map(({ x_m, y_m }) => [view.x(x_m), view.y(y_m)]);
    const isHere = from.floor === floorName || to.floor === floorName;
    pen.line(
      ...start,
      ...end,
      isHere ? palette.chosen : faded(palette.chosen, 0.35),
      isHere ? 3 : 2,
      isHere ? null : [1, 6],
    );
    if (!isHere || from.floor === to.floor) return;
    const [text, [x, y]] = from.floor === floorName ? [`To ${to.floor}`, end] : [`From ${from.floor}`, start];
    pen.label(text, [[x, y - 18, 0]], palette.floor, { plate: palette.chosen, size: 11 });
  });
}
