// The tool that places anchors, on the ceiling or on a wall.

import { faded } from "../../map/palette.js";
import { choiceField, numberField, segments } from "../form.js";
import { addAnchor, receiverOf, receiversOf, UNDER_CEILING_M } from "../site/anchors.js";
import { ceilingOver, Refused } from "../site/building.js";
import { add, cross, headingOf, minus, rounded, towards } from "../site/geometry.js";
import { wallAt } from "../site/walls.js";
import { drawSnap, onScreen, trace } from "../sketch.js";
import { align } from "./snap.js";

/** An anchor on a wall stands this far in front of the wall's centre line, and looks down by this much. */
const OFF_WALL_M = 0.15;
const WALL_PITCH_DEG = -30;

export const SURVEYED_CHOICES = [
  [false, "Rough"],
  [true, "Measured"],
];

/** Refuse a height above a floor that would put an anchor on another. */
export function checkHeight({ floors, floor }, point_m, height_m) {
  const most_m = rounded(ceilingOver(floors, floor, point_m) - floor.level_m);
  if (height_m < 0 || height_m > most_m)
    throw new Refused(`This floor is ${most_m} m high there. Set its height under Building first.`);
}

/** `tool.settings()` gives what the next anchor will be: {isOnWall, height_m, receiver, isSurveyed}. */
export function anchorTool(editor) {
  const chosen = { isOnWall: false, isSurveyed: false };

  /** What the user has not chosen follows the last anchor of the floor or the site. */
  function settings() {
    const { floor, values, boards } = editor;
    const [here, anywhere] = [floor.anchors.at(-1), values.anchors?.at(-1)];
    const height_m = (here?.position_m[2] ?? floor.ceiling_m - UNDER_CEILING_M) - floor.level_m;
    return { height_m: rounded(height_m), receiver: anywhere ? receiverOf(anywhere) : boards[0], ...chosen };
  }

  const choose = (key) => (value) => {
    chosen[key] = value;
    editor.refresh();
  };

  /** Where an anchor would go, as a result of `snap` with its angles. On a wall it faces the pointer's side. */
  function poseAt(pointer) {
    const aligned = align(
      pointer,
      editor.floor.anchors.map(({ position_m }) => position_m.slice(0, 2)),
    );
    if (!chosen.isOnWall) return { ...aligned, yaw_deg: 0, pitch_deg: -90 };
    const found = wallAt(editor.floor.walls, aligned.point_m, 4 * pointer.reach_m);
    if (!found) return { ...aligned, yaw_deg: 0, pitch_deg: WALL_PITCH_DEG };
    const [x, y] = minus(found.piece[1], found.piece[0]);
    const yaw_deg = headingOf(cross([x, y], minus(pointer.point_m, found.piece[0])) > 0 ? [-y, x] : [y, -x]);
    return {
      point_m: add(found.point_m, towards(yaw_deg), OFF_WALL_M),
      guides_m: [],
      isOnSomething: true,
      yaw_deg,
      pitch_deg: WALL_PITCH_DEG,
    };
  }

  /** Place an anchor under the pointer, and select it. Without an `id` it gets the next free one. `known` replaces settings. */
  function place(pointer, id, known = {}) {
    const { point_m, yaw_deg, pitch_deg } = poseAt(pointer);
    const { height_m, receiver, isSurveyed } = { ...settings(), ...known };
    const isPlaced = editor.edit("Place an anchor", (values) => {
      checkHeight(editor, point_m, height_m);
      addAnchor(values, {
        id,
        position_m: [...point_m, editor.floor.level_m + height_m],
        yaw_deg,
        pitch_deg,
        receiver,
        isSurveyed,
      });
    });
    if (isPlaced) editor.select([{ key: "anchors", index: editor.values.anchors.length - 1 }]);
  }

  return {
    label: "Anchor",
    shortcut: "a",
    icon: "m10 6.5 3.5 3.5-3.5 3.5L6.5 10zM10 2.5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15",
    hint: () =>
      chosen.isOnWall ? "Click beside a wall, on the side that the anchor faces." : "Click where an anchor hangs.",
    settings,
    place,
    options() {
      const { isOnWall, height_m, receiver, isSurveyed } = settings();
      return [
        segments(
          "Mounted on",
          isOnWall,
          [
            [false, "Ceiling"],
            [true, "Wall"],
          ],
          choose("isOnWall"),
        ),
        numberField("Height, m", height_m, choose("height_m"), { above: 0 }),
        choiceField("Receiver", receiver, receiversOf(editor.values, editor.boards), choose("receiver")),
        segments("Place and turn", isSurveyed, SURVEYED_CHOICES, choose("isSurveyed")),
      ];
    },
    tap: (pointer) => place(pointer),
    draw(pen, pointer) {
      if (!pointer) return;
      const pose = poseAt(pointer);
      pen.circle(...onScreen(pen, pose.point_m), 12, faded(pen.palette.chosen, 0.1), faded(pen.palette.chosen, 0.5));
      if (chosen.isOnWall)
        trace(
          pen,
          [[pose.point_m, add(pose.point_m, towards(pose.yaw_deg), 30 / pen.view.scale)]],
          null,
          pen.palette.chosen,
          2,
        );
      drawSnap(pen, pose);
    },
  };
}
