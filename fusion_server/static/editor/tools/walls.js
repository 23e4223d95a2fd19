// The tools for walls, rooms of four walls, doors and stairs.

import { faded } from "../../map/palette.js";
import { capitalised, metres } from "../../util.js";
import { choiceField, numberField } from "../form.js";
import { onFloor, Refused } from "../site/building.js";
import { between, minus, stretchOf } from "../site/geometry.js";
import { addWalls, cutDoor, doorAt, wallAt } from "../site/walls.js";
import { drawSnap, drawTip, trace } from "../sketch.js";
import { polyline } from "./polyline.js";
import { snap } from "./snap.js";

export const MATERIAL_CHOICES = ["plasterboard", "brick", "concrete", "glass", "wood", "metal"].map((name) => [
  name,
  capitalised(name),
]);

let material = "plasterboard";

function materialField(editor) {
  return choiceField("Material", material, MATERIAL_CHOICES, (chosen) => {
    material = chosen;
    editor.refresh();
  });
}

const build = (editor, line_m, options) =>
  editor.edit("Draw walls", (values) => addWalls(values, editor.floor, line_m, material, options));

export function wallTool(editor) {
  const line = polyline(editor, (line_m) => build(editor, line_m));
  return {
    ...line,
    label: "Wall",
    shortcut: "w",
    icon: "M3.5 16.5v-13h7v7h6",
    hint: () => line.hint() ?? "Click where the wall starts. Draw through doors, and cut them afterwards.",
    options: () => materialField(editor),
  };
}

export function roomTool(editor) {
  let first_m = null;
  const outline = ([x_m, y_m]) => [first_m, [x_m, first_m[1]], [x_m, y_m], [first_m[0], y_m], first_m];
  function reset() {
    const wasDrawing = first_m !== null;
    first_m = null;
    return wasDrawing;
  }
  return {
    label: "Room",
    shortcut: "r",
    icon: "M3.5 4.5h13v11h-13z",
    hint: () =>
      first_m
        ? "Click the opposite corner. A wall that is there already is not doubled."
        : "Click one corner of a room of four walls.",
    options: () => materialField(editor),
    reset,
    tap(pointer) {
      const { point_m } = snap(editor, pointer);
      if (first_m) build(editor, outline(point_m), { keepDoors: true });
      first_m = first_m ? null : point_m;
    },
    draw(pen, pointer) {
      if (!pointer) return;
      const snapped = snap(editor, pointer);
      if (first_m) {
        trace(pen, [outline(snapped.point_m)], faded(pen.palette.chosen, 0.06), pen.palette.chosen, 3);
        drawTip(
          pen,
          minus(snapped.point_m, first_m).map(Math.abs).map(metres).join(" × "),
          between(first_m, snapped.point_m, 0.5),
        );
      }
      drawSnap(pen, snapped);
    },
  };
}

export function doorTool(editor) {
  let width_m = 0.9;
  const aimedAt = ({ point_m, reach_m }) => wallAt(editor.floor.walls, point_m, 2 * reach_m);
  function setWidth(given_m) {
    width_m = given_m;
    editor.refresh();
  }
  return {
    label: "Door",
    shortcut: "d",
    icon: "M2 16h4V5a11 11 0 0 1 9.5 11H18",
    hint: () => "Click a wall to cut a door into it. To close one, draw a wall across it.",
    options: () => numberField("Width, m", width_m, setWidth, { above: 0 }),
    tap(pointer) {
      const found = aimedAt(pointer);
      if (!found) return;
      const index = editor.values.walls.indexOf(found.wall);
      editor.edit("Cut a door", (values) => cutDoor(values, index, doorAt(found, width_m)));
    },
    draw(pen, pointer) {
      const found = pointer && aimedAt(pointer);
      if (found) trace(pen, [stretchOf(found.wall.line_m, ...doorAt(found, width_m))], null, pen.palette.chosen, 7);
    },
  };
}

export function stairsTool(editor) {
  const line = polyline(editor, (line_m) =>
    editor.edit("Draw stairs", (values) => {
      if (editor.floor === editor.floors.at(-1))
        throw new Refused("Stairs are drawn on the floor at their foot, and no floor is above this one.");
      (values.stairs ??= []).push({
        ...onFloor(editor.floor),
        line_m: line_m.length > 1 ? line_m : [line_m[0], [...line_m[0]]],
      });
    }),
  );
  return {
    ...line,
    label: "Stairs",
    shortcut: "s",
    icon: "M3 16.5h4V12h4V7.5h4v-4h2",
    hint: () => line.hint() ?? "Click the course of the stairs from foot to head. For a lift, double-click one point.",
  };
}
