// Walls and stairs, in the manner of an architect's plan: each material has its thickness and colour, and a door is a gap.

const [STAIRS_WIDTH_M, TREAD_M] = [1.1, 0.3];

/** How each material is drawn: [thickness in metres, least thickness in pixels], the lightest first. */
const THICKNESS = {
  glass: [0.09, 2],
  wood: [0.09, 1.5],
  plasterboard: [0.1, 1.5],
  other: [0.14, 2],
  metal: [0.12, 2],
  brick: [0.2, 2.5],
  concrete: [0.26, 3],
};
export const MATERIALS = Object.keys(THICKNESS);
/** A wall that has only a loss_db is of the material "other". */
export const materialOf = (wall) => wall.material ?? "other";

/** By list of walls, one path in metres for each material. A floor may have tens of thousands of pieces. */
const outlines = new WeakMap();

export function drawWalls(pen, walls) {
  const { context, view, palette } = pen;
  if (!outlines.has(walls)) outlines.set(walls, outline(walls));
  const toScreen = new DOMMatrix([view.scale, 0, 0, -view.scale, view.x(0), view.y(0)]);
  context.save();
  Object.assign(context, { lineCap: "butt", lineJoin: "miter", miterLimit: 2 });
  for (const [material, path] of outlines.get(walls)) {
    const [thickness_m, least_px] = THICKNESS[material];
    const onScreen = new Path2D();
    onScreen.addPath(path, toScreen);
    Object.assign(context, { strokeStyle: palette[material], lineWidth: Math.max(thickness_m * view.scale, least_px) });
    context.stroke(onScreen);
  }
  context.restore();
}

/** @param {Wall[]} walls */
function outline(walls) {
  const paths = new Map(MATERIALS.map((material) => [material, new Path2D()]));
  for (const wall of walls) {
    const path = paths.get(materialOf(wall));
    path.moveTo(...wall.line_m[0]);
    for (const corner_m of wall.line_m.slice(1)) path.lineTo(...corner_m);
    if (`${wall.line_m[0]}` === `${wall.line_m.at(-1)}`) path.closePath();
  }
  return paths;
}

/** A flight is a band of treads, with a landing at each turn. A lift, whose course has no length, is a crossed square. */
export function drawStairs(pen, { line_m }) {
  const { context, view, palette } = pen;
  const corners = line_m.map(([x_m, y_m]) => [view.x(x_m), view.y(y_m)]);
  const [[x, y], width] = [corners[0], STAIRS_WIDTH_M * view.scale];
  if (line_m.every((corner_m) => `${corner_m}` === `${line_m[0]}`)) {
    pen.box([x - width / 2, y - width / 2, width, width], 1, palette.furniture, palette.wall);
    for (const half of [-width / 2, width / 2])
      pen.line(x - half, y - width / 2, x + half, y + width / 2, palette.wall);
    return;
  }
  context.save();
  Object.assign(context, { lineCap: "butt", lineJoin: "miter", miterLimit: 2, globalAlpha: 0.6 });
  context.beginPath();
  for (const corner of corners) context.lineTo(...corner);
  pen.paint(null, palette.furniture, width);
  context.beginPath();
  corners.slice(1).forEach(([x1, y1], index) => {
    const [x0, y0] = corners[index];
    const landing = Math.min(width / 2 / Math.hypot(x1 - x0, y1 - y0), 0.5);
    const along = (share) => [x0 + share * (x1 - x0), y0 + share * (y1 - y0)];
    context.moveTo(...along(index ? landing : 0));
    context.lineTo(...along(index < corners.length - 2 ? 1 - landing : 1));
  });
  pen.paint(null, palette.wall, width, [1, Math.max(TREAD_M * view.scale - 1, 2)]);
  context.restore();
}
