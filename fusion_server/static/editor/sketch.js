// What the tools draw over the floor: outlines, handles, lengths and the sign that the pointer has snapped.

import { faded } from "../map/palette.js";
import { metres } from "../util.js";
import { between, distance } from "./site/geometry.js";

export const onScreen = ({ view }, [x_m, y_m]) => [view.x(x_m), view.y(y_m)];

/** Paint some polylines, which are in metres. `paint` is as for `Pen.paint`. */
export function trace(pen, lines_m, ...paint) {
  pen.context.beginPath();
  for (const line_m of lines_m) {
    line_m.forEach((corner_m, index) => pen.context[index ? "lineTo" : "moveTo"](...onScreen(pen, corner_m)));
  }
  pen.paint(...paint);
}

export function drawHandle(pen, point_m, radius = 4.5) {
  pen.circle(...onScreen(pen, point_m), radius, pen.palette.floor, pen.palette.chosen, 1.75);
}

export function drawTip(pen, text, point_m) {
  const [x, y] = onScreen(pen, point_m);
  pen.label(text, [[x, y - 22, 0]], pen.palette.floor, { plate: pen.palette.ink, weight: 580 });
}

export function drawLength(pen, start_m, end_m) {
  if (distance(start_m, end_m) > 0) drawTip(pen, metres(distance(start_m, end_m)), between(start_m, end_m, 0.5));
}

/** Mark a result of `snap`, with a dashed line to whatever it is in line with. */
export function drawSnap(pen, { point_m, guides_m, isOnSomething }) {
  const { palette } = pen;
  trace(
    pen,
    guides_m.map((guide_m) => [guide_m, point_m]),
    null,
    faded(palette.tag, 0.7),
    1,
    [3, 4],
  );
  if (isOnSomething) pen.circle(...onScreen(pen, point_m), 8, faded(palette.tag, 0.15), palette.tag, 1.5);
  pen.circle(...onScreen(pen, point_m), 3, palette.chosen);
}
