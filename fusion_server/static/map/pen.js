// Drawing on one canvas, in CSS pixels.

import { clamp, isolated } from "../util.js";
import { wrap } from "./wrap.js";

const MAX_PIXEL_RATIO = 2;
/** A label that is wider than this takes more lines. */
const LABEL_WIDTH_PX = 190;

export class Pen {
  /** The boxes [left, top, right, bottom] that labels must keep clear of. */
  taken = [];

  constructor(canvas, view) {
    this.context = canvas.getContext("2d");
    this.view = view;
  }

  begin(palette, taken = []) {
    const { context, view } = this;
    const ratio = Math.min(devicePixelRatio, MAX_PIXEL_RATIO);
    const size = { width: Math.round(view.width * ratio), height: Math.round(view.height * ratio) };
    if (context.canvas.width !== size.width || context.canvas.height !== size.height)
      Object.assign(context.canvas, size);
    context.reset();
    context.scale(ratio, ratio);
    Object.assign(context, { lineCap: "round", lineJoin: "round", textBaseline: "middle" });
    this.palette = palette;
    this.ratio = ratio;
    this.taken = [...taken];
  }

  /** Fill and stroke the current path. Either colour may be null. */
  paint(fill, stroke = null, width = 1, dash = null) {
    const { context } = this;
    if (fill) {
      context.fillStyle = fill;
      context.fill();
    }
    if (!stroke) return;
    context.strokeStyle = stroke;
    context.lineWidth = width;
    if (dash) context.setLineDash(dash);
    context.stroke();
    if (dash) context.setLineDash([]);
  }

  circle(x, y, radius, ...paint) {
    this.context.beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    this.paint(...paint);
  }

  line(x0, y0, x1, y1, ...stroke) {
    this.context.beginPath();
    this.context.moveTo(x0, y0);
    this.context.lineTo(x1, y1);
    this.paint(null, ...stroke);
  }

  box(rectangle, radius, ...paint) {
    this.context.beginPath();
    this.context.roundRect(...rectangle, radius);
    this.paint(...paint);
  }

  /** Draw something within a rectangle only. */
  within(rectangle, draw) {
    this.context.save();
    this.box(rectangle, 0, null);
    this.context.clip();
    draw();
    this.context.restore();
  }

  /**
   * Write at the first of some places [x, y, side, lean] that is free. `side` is 1 to start there, -1 to end and 0 to
   * centre; with `lean` 1 further lines go downwards, and with -1 upwards. A label that has no free place, or a word
   * wider than `maxWidth`, is left out, unless it is on a `plate`, the colour of a box behind it.
   * Return whether it was written.
   */
  label(
    text,
    places,
    colour,
    { size = 12, weight = 520, halo = null, plate = null, suffix = "", maxWidth = Infinity } = {},
  ) {
    const { context, view } = this;
    context.font = `${weight} ${size}px Inter, system-ui, sans-serif`;
    const lines = wrap(context, text, Math.min(maxWidth, LABEL_WIDTH_PX), maxWidth > LABEL_WIDTH_PX).map(isolated);
    lines[lines.length - 1] += suffix;
    const widths = lines.map((line) => context.measureText(line).width);
    const [padding, half] = plate ? [8, 11] : [1, size / 2 + 1];
    const [width, lineHeight] = [Math.max(...widths) + 2 * padding, size + 3];
    const further = (lines.length - 1) * lineHeight;
    const boxAt = ([x, y, side, lean = 0]) => {
      const [left, top] = [x + ((side - 1) * width) / 2, y - half + ((lean - 1) * further) / 2];
      return [left, top, left + width, top + 2 * half + further];
    };
    const visible = places.map(boxAt).filter(([left, , right]) => left >= 0 && right <= view.width);
    const forced = () => boxAt([clamp(places[0][0], width / 2, view.width - width / 2), places[0][1], 0, places[0][3]]);
    const box = plate
      ? (visible[0] ?? forced())
      : visible.find((mine) => !this.taken.some((other) => overlap(mine, other)));
    if (!box || width - 2 * padding > maxWidth) return false;
    this.taken.push(box);
    if (plate) this.box([box[0], box[1], width, box[3] - box[1]], 7, plate);
    lines.forEach((line, row) => {
      const at = [line, box[0] + (width - widths[row]) / 2, box[1] + half + row * lineHeight + 0.5];
      if (halo) Object.assign(context, { strokeStyle: halo, lineWidth: 3 }).strokeText(...at);
      Object.assign(context, { fillStyle: colour }).fillText(...at);
    });
    return true;
  }

  /** Keep labels off a mark. */
  reserve(x, y, radius) {
    this.taken.push([x - radius, y - radius, x + radius, y + radius]);
  }
}

const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
