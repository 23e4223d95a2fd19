// The tool for a floor's outline: the rings within which it has a slab.

import { faded } from "../../map/palette.js";
import { button } from "../form.js";
import { Refused, setOutline } from "../site/building.js";
import {
  areaOf,
  between,
  closed,
  depthIn,
  distance,
  isSamePoint,
  least,
  piecesOf,
  roundedPoint,
} from "../site/geometry.js";
import { drawHandle, drawSnap, drawTip, trace } from "../sketch.js";
import { polyline } from "./polyline.js";
import { snap } from "./snap.js";

/** A side that is shorter than this on the screen has no handle for a new corner. */
const LEAST_SPLIT_PX = 44;

/** A corner that lies on its neighbour merges with it. */
const withoutRepeats = (ring_m) => ring_m.filter((corner_m, index) => !isSamePoint(corner_m, ring_m.at(index - 1)));

export function shapeTool(editor) {
  /** While a corner is dragged: {rings_m, snapped}, as it would end. */
  let preview = null;
  /** An outline that follows from the walls can be edited too, and is then written down. */
  const rings = () => editor.outline_m?.map((ring_m) => ring_m.map(roundedPoint)) ?? [];

  const put = (label, rings_m) =>
    editor.edit(label, (values) => {
      if (rings_m.some((ring_m) => ring_m.length < 3 || !areaOf(ring_m)))
        throw new Refused("An outline needs three corners that are not in line.");
      setOutline(values, editor.floor.name, rings_m);
    });

  // A ring within the walls' outline is a void in it. Any other takes its place, as when the walls are traced.
  const line = polyline(editor, (line_m) => {
    const ring_m = isSamePoint(line_m[0], line_m.at(-1)) ? line_m.slice(0, -1) : line_m;
    const isKept = editor.floor.outline_m || ring_m.every((corner_m) => depthIn(rings(), corner_m) > 0.1);
    put("Draw an outline", [...(isKept ? rings() : []), ring_m]);
  });

  /** Each is {point_m, ring, index, isNew}. One in the middle of a side makes a new corner. */
  const handles = () =>
    rings().flatMap((ring_m, ring) =>
      piecesOf(closed(ring_m)).flatMap((side, index) => [
        { point_m: side[0], ring, index, isNew: false },
        ...(distance(...side) * editor.canvas.view.scale > LEAST_SPLIT_PX
          ? [{ point_m: between(...side, 0.5), ring, index: index + 1, isNew: true }]
          : []),
      ]),
    );

  return {
    ...line,
    label: "Shape",
    shortcut: "h",
    icon: "M3.5 3.5h6v6.5h7v6.5h-13z",
    hint: () => line.hint() ?? "Click round the floor’s edge or a void in it, or drag a corner.",
    options() {
      const rings_m = editor.floor.outline_m ?? [];
      return rings_m.map((_, ring) =>
        button(rings_m.length > 1 ? `Remove ring ${ring + 1}` : "Remove the outline", () =>
          put("Remove an outline", rings_m.toSpliced(ring, 1)),
        ),
      );
    },
    reset() {
      preview = null;
      return line.reset();
    },
    grab({ point_m, reach_m }) {
      const held = !line.hint() && least(handles(), (handle) => distance(handle.point_m, point_m), reach_m);
      if (!held) return null;
      function aim(pointer) {
        const [snapped, rings_m] = [snap(editor, pointer, { moving_m: held.point_m }), rings()];
        return {
          snapped,
          rings_m: rings_m.with(
            held.ring,
            withoutRepeats(rings_m[held.ring].toSpliced(held.index, held.isNew ? 0 : 1, snapped.point_m)),
          ),
        };
      }
      return {
        move: (pointer) => (preview = aim(pointer)),
        drop(pointer) {
          preview = null;
          put("Move an outline’s corner", aim(pointer).rings_m);
        },
      };
    },
    draw(pen, pointer) {
      const rings_m = preview?.rings_m ?? rings();
      trace(pen, rings_m.map(closed), null, faded(pen.palette.chosen, 0.8), 2);
      if (preview) return drawSnap(pen, preview.snapped);
      for (const { point_m, isNew } of handles()) drawHandle(pen, point_m, isNew ? 2.5 : 4.5);
      if (editor.floor.outline_m?.length > 1) rings_m.forEach((ring_m, ring) => drawTip(pen, `${ring + 1}`, ring_m[0]));
      line.draw(pen, pointer);
    },
  };
}
