// Drawing a crowd. Copying a ready-made picture to whole pixels is far cheaper than filling a path for each tag.

import { Pen } from "./pen.js";

/** A wider circle is drawn as a path, which bounds how many pictures there can be. */
const MAX_STAMP_PX = 48;

const sheets = new Map();

/** Draw a dot {size, fill, stroke} at each mark and, given a `wash` colour, its 95% circle. */
export function stamp(pen, marks, dot, wash = null) {
  const { context, ratio } = pen;
  const key = JSON.stringify([dot, wash, ratio]);
  if (!sheets.has(key)) sheets.set(key, []);
  const byRadius = sheets.get(key);
  context.save();
  context.resetTransform();
  for (const mark of marks) {
    const [x, y] = [Math.round(mark.x * ratio), Math.round(mark.y * ratio)];
    let radius = wash ? Math.round(mark.radius * ratio) : 0;
    if (radius > MAX_STAMP_PX) {
      pen.circle(x, y, radius, wash);
      radius = 0;
    }
    const { picture, half } = (byRadius[radius] ??= makeStamp(dot, wash, radius, ratio));
    context.drawImage(picture, x - half, y - half);
  }
  context.restore();
}

function makeStamp({ size, fill, stroke }, wash, radius, ratio) {
  const half = Math.max(Math.ceil((size + 1) * ratio), radius);
  const canvas = new OffscreenCanvas(2 * half, 2 * half);
  const pen = new Pen(canvas);
  pen.circle(half, half, radius, wash);
  pen.circle(half, half, (size + 0.5) * ratio, fill, stroke, ratio);
  return { picture: canvas.transferToImageBitmap(), half };
}
