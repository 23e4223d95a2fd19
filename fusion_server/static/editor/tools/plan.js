// Loading a floor's plan, scaling it from two points, and sliding it into place.

import { faded } from "../../map/palette.js";
import { decode } from "../canvas.js";
import { button, numberField } from "../form.js";
import { isBlank, setArea, setPlan } from "../site/building.js";
import { add, distance, minus, roundedPoint } from "../site/geometry.js";
import { drawHandle, drawSnap, trace } from "../sketch.js";
import { align } from "./snap.js";

/** An SVG is drawn into a picture of this many pixels on its longer side. */
const SVG_SIDE_PX = 4096;

/** Upload a file as the floor's plan, as wide as the area, and start scaling it. */
export async function loadPlan(editor, file, page = 1) {
  const floorName = editor.floor.name;
  editor.say("Reading the plan…");
  const body = file.type === "image/svg+xml" ? await pixelsOf(file) : file;
  const { image, size_px, pages } = await editor.call(`editor/plans?page=${page}`, { body });
  editor.say(null);
  editor.showFloor(floorName);
  const { min_m, max_m } = editor.values.area;
  const size_m = size_px.map((pixels) => (pixels * (max_m[0] - min_m[0])) / size_px[0]);
  putPlan(editor, "Load a plan", { image, min_m: min_m.slice(0, 2), max_m: add(min_m, size_m) });
  editor.canvas.fit();
  editor.useTool(scaleTool(editor, { file, page, pages }));
}

async function pixelsOf(file) {
  const picture = await decode(file);
  const [width, height] = [picture.width, picture.height].map((side) =>
    Math.round((side * SVG_SIDE_PX) / Math.max(picture.width, picture.height)),
  );
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").drawImage(picture, 0, 0, width, height);
  return canvas.convertToBlob();
}

/** While nothing is drawn, the area is the plan. */
function putPlan(editor, label, { image, min_m, max_m }) {
  editor.edit(label, (values) => {
    if (isBlank(values)) setArea(values, [min_m, max_m]);
    setPlan(values, editor.floor.name, { image, min_m: roundedPoint(min_m), max_m: roundedPoint(max_m) });
  });
}

/** `upload` is {file, page, pages} for a plan that has just been loaded. */
export function scaleTool(editor, upload = null) {
  let points_m = [];
  /** Where the first point is to lie. */
  let origin_m;
  const aim = (pointer) => {
    const aligned = align(pointer, [], points_m[0]);
    return {
      ...aligned,
      point_m: pointer.point_m.map((value_m, axis) =>
        aligned.point_m[axis] === points_m[0]?.[axis] ? points_m[0][axis] : value_m,
      ),
    };
  };

  function scale(length_m) {
    const { image, min_m, max_m } = editor.floor.plan;
    const scaled = (corner_m) => add(origin_m, minus(corner_m, points_m[0]), length_m / distance(...points_m));
    putPlan(editor, "Scale the plan", { image, min_m: scaled(min_m), max_m: scaled(max_m) });
    editor.canvas.fit();
    editor.useTool();
  }

  const originField = (label, axis) =>
    numberField(label, origin_m[axis], (value_m) => {
      origin_m[axis] = value_m;
      editor.refresh();
    });

  return {
    hint: () =>
      [
        "To scale the plan, click a point that you can find on every floor, such as the building’s lower left corner.",
        "Click a second point, far from the first, whose distance you know.",
        "Type the true distance between the two points, and press Enter.",
      ][points_m.length],
    options: () => [
      points_m.length < 2 &&
        upload?.pages > 1 &&
        numberField(
          `Page, of ${upload.pages}`,
          upload.page,
          (page) => editor.attempt(() => loadPlan(editor, upload.file, Math.round(page))),
          { above: 0 },
        ),
      points_m.length === 2 && [
        numberField("Distance, m", undefined, scale, { above: 0 }),
        originField("First point’s x", 0),
        originField("and y", 1),
      ],
      button("Leave as it is", () => editor.useTool()),
    ],
    reset: () => points_m.splice(0).length > 0,
    tap(pointer) {
      if (points_m.length === 2) points_m = [];
      const { point_m } = aim(pointer);
      if (!editor.floor.plan || (points_m.length && distance(point_m, points_m[0]) < pointer.reach_m)) return;
      points_m.push(point_m);
      origin_m =
        upload && !editor.floor.walls.length && !editor.floor.anchors.length ? [0, 0] : roundedPoint(points_m[0]);
      if (points_m.length === 2) editor.focusOn("#tool-options input");
    },
    draw(pen, pointer) {
      const next = pointer && points_m.length < 2 && aim(pointer);
      trace(pen, [next ? [...points_m, next.point_m] : points_m], null, pen.palette.chosen, 2);
      for (const point_m of points_m) drawHandle(pen, point_m);
      if (next) drawSnap(pen, next);
    },
  };
}

export function slideTool(editor) {
  let by_m = null;
  const slid = ({ image, min_m, max_m }) => ({ image, min_m: add(min_m, by_m), max_m: add(max_m, by_m) });
  return {
    hint: () => "Drag the plan until it lies under the walls.",
    options: () => button("Done", () => editor.useTool()),
    reset: () => void (by_m = null),
    grab: ({ point_m: from_m }) =>
      editor.floor.plan && {
        move: ({ point_m }) => (by_m = minus(point_m, from_m)),
        drop() {
          putPlan(editor, "Move the plan", slid(editor.floor.plan));
          by_m = null;
        },
      },
    draw(pen) {
      const picture = by_m && editor.canvas.pictureOf(editor.floor.plan);
      if (!picture) return;
      const rectangle = pen.view.rectangle(slid(editor.floor.plan));
      pen.context.globalAlpha = 0.5;
      pen.context.drawImage(picture, ...rectangle);
      pen.context.globalAlpha = 1;
      pen.box(rectangle, 0, null, faded(pen.palette.chosen, 0.8));
    },
  };
}
