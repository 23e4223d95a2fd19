// The tools for zones: a click on a room, or an outline.

import { faded } from "../../map/palette.js";
import { button, numberField } from "../form.js";
import { freeName, onFloor, Refused } from "../site/building.js";
import { areaOf, closed, crossingsAt, holds, isSamePoint, least } from "../site/geometry.js";
import { WIDEST_DOOR_M } from "../site/walls.js";
import { trace } from "../sketch.js";
import { polyline } from "./polyline.js";

/** A zone that covers a room's middle and is this close to it in size already stands for that room. */
const SAME_SIZE = 0.1;

/** Add zones on the floor, and offer the name of a single one for typing. */
function addZones(editor, outlines_m) {
  const isAdded = editor.edit(outlines_m.length > 1 ? "Make zones of all rooms" : "Add a zone", (values) => {
    values.zones ??= [];
    for (const polygon_m of outlines_m) {
      if (polygon_m.length < 3 || !areaOf(polygon_m))
        throw new Refused("A zone needs three corners that are not in line.");
      values.zones.push({
        name: freeName(
          "Room ",
          values.zones.map(({ name }) => name),
        ),
        ...onFloor(editor.floor),
        polygon_m,
      });
    }
  });
  if (isAdded && outlines_m.length === 1) offerName(editor, editor.values.zones.length - 1);
}

function offerName(editor, index) {
  editor.select([{ key: "zones", index }]);
  editor.focusOn("#inspector input");
}

export function zoneTool(editor) {
  let door_m = WIDEST_DOOR_M;
  /** The rooms of some walls: {rooms, answer}, where `answer` resolves once `rooms` is filled. */
  let found = null;
  let foundFor = [];

  function search() {
    const {
      floor,
      values: { area, walls },
    } = editor;
    const question = [walls, area, floor.name, door_m];
    if (question.some((each, index) => each !== foundFor[index])) {
      const json = {
        lines_m: floor.walls.map(({ line_m }) => line_m),
        box_m: [area.min_m.slice(0, 2), area.max_m.slice(0, 2)],
        door_m,
      };
      const own = { rooms: [] };
      own.answer = editor.attempt(async () => (own.rooms = await editor.call("editor/rooms", { json })));
      [found, foundFor] = [own, question];
    }
    return found;
  }

  const roomAt = (rooms, point_m) =>
    least(
      rooms.filter(({ polygon_m }) => holds(polygon_m, point_m)),
      ({ polygon_m }) => areaOf(polygon_m),
    );

  function zoneOf({ polygon_m }) {
    const point_m = pointWithin(polygon_m);
    return editor.floor.zones.find(
      (zone) => holds(zone.polygon_m, point_m) && Math.abs(areaOf(zone.polygon_m) / areaOf(polygon_m) - 1) < SAME_SIZE,
    );
  }

  function setDoor(given_m) {
    door_m = Math.min(given_m, 10);
    editor.refresh();
  }

  return {
    label: "Zone",
    shortcut: "z",
    icon: "M3.5 4.5h13v11h-13zM3.5 11 10 4.5M6 15.5 16.5 5m-4 10.5 4-4",
    hint: () =>
      editor.floor.walls.length
        ? "Click a room, and type its name."
        : "This floor has no walls yet. Draw some, or use Outline.",
    options() {
      const left = search().rooms.filter((room) => room.walled && !zoneOf(room));
      return [
        numberField("Widest door, m", door_m, setDoor, { above: 0 }),
        button(
          `Make zones of all rooms (${left.length})`,
          () =>
            addZones(
              editor,
              left.map(({ polygon_m }) => polygon_m),
            ),
          { disabled: !left.length },
        ),
      ];
    },
    async tap({ point_m }) {
      const { floor } = editor;
      const room = roomAt((await search().answer) ?? [], point_m);
      if (floor.name !== editor.floor.name) return;
      if (!room) editor.say("No walls close round this point. Allow a wider door, or use Outline.");
      else if (zoneOf(room)) offerName(editor, zoneOf(room).index);
      else addZones(editor, [room.polygon_m]);
    },
    draw(pen, pointer) {
      const room = pointer && roomAt(search().rooms, pointer.point_m);
      if (room) trace(pen, [closed(room.polygon_m)], faded(pen.palette.tag, 0.12), pen.palette.tag, 1.5, [5, 4]);
    },
  };
}

/** A point in a polygon: the middle of the widest stretch that a level line through it has inside. */
function pointWithin(polygon_m) {
  const ys_m = polygon_m.map(([, y_m]) => y_m);
  const y_m = Math.min(...ys_m) * 0.487 + Math.max(...ys_m) * 0.513; // Off the middle, where corners often lie.
  const xs_m = crossingsAt(polygon_m, y_m);
  const widest = least(xs_m.keys(), (index) => (index % 2 ? xs_m[index - 1] - xs_m[index] : Infinity));
  return [(xs_m[widest - 1] + xs_m[widest]) / 2, y_m];
}

export function outlineTool(editor) {
  const line = polyline(editor, (line_m) =>
    addZones(editor, [isSamePoint(line_m[0], line_m.at(-1)) ? line_m.slice(0, -1) : line_m]),
  );
  return {
    ...line,
    label: "Outline",
    shortcut: "o",
    icon: "m4 6 8-2.5 4.5 6L12 16.5 3.5 14z",
    hint: () => line.hint() ?? "Click the corners of a zone that is not a room.",
  };
}
