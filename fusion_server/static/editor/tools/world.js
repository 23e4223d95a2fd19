// Placing the site in the world, from two points whose latitude and longitude are known.

import { button, group, line, note, numberField, textField } from "../form.js";
import { roundedPoint } from "../site/geometry.js";
import { drawHandle, drawSnap, drawTip } from "../sketch.js";
import { snap } from "./snap.js";

const NAMES = ["First point", "Second point"];
/** Degrees, perhaps with minutes and seconds, and perhaps a hemisphere. */
const ANGLE = String.raw`([+-]?\d+(?:\.\d+)?)\s*(?:°\s*(?:(\d+(?:\.\d+)?)\s*['′’]\s*(?:(\d+(?:\.\d+)?)\s*["″”])?)?)?\s*([NSEW])?`;
const PLACE = new RegExp(String.raw`^\(?\s*${ANGLE}(?:\s*[,;]\s*|\s+)${ANGLE}\s*\)?$`);

/** Read a place as maps copy it, such as `52.5163, 13.3777` or `33°51'25.4"S 151°12'55.1"E`. Null if it is none. */
function placeIn(text) {
  const plain = text.toUpperCase().replaceAll("−", "-");
  const found = PLACE.exec(plain) ?? PLACE.exec(plain.replaceAll(/(\d),(\d)/g, "$1.$2"));
  if (!found) return null;
  const angles = [found.slice(1, 5), found.slice(5)].map(([degrees, minutes = 0, seconds = 0, side]) => {
    const isNegative = degrees.startsWith("-") || side === "S" || side === "W";
    return (isNegative ? -1 : 1) * (Math.abs(Number(degrees)) + Number(minutes) / 60 + Number(seconds) / 3600);
  });
  const [latitude_deg, longitude_deg] = ["E", "W"].includes(found[4]) ? angles.reverse() : angles;
  return Math.abs(latitude_deg) <= 90 && Math.abs(longitude_deg) <= 180 ? { latitude_deg, longitude_deg } : null;
}

/** The part of the Building panel that shows `[world]`. */
export function worldGroup(editor) {
  const { world } = editor.values;
  return group(
    "In the world",
    note(
      world
        ? `The origin is at ${world.latitude_deg.toFixed(7)}, ${world.longitude_deg.toFixed(7)}, and +x points ${world.x_bearing_deg.toFixed(2)}° from north.`
        : "Place the site, and positions gain a latitude and a longitude.",
    ),
    line(
      button("Place from two points", () => editor.useTool(worldTool(editor))),
      world &&
        button("Remove the place", () => editor.edit("Remove the site’s place", (values) => delete values.world)),
    ),
  );
}

function worldTool(editor) {
  /** Each is {point_m, text, place}. */
  const points = [];

  async function apply() {
    const world = await editor.call("editor/world", {
      json: { points: points.map(({ point_m, place }) => ({ point_m, ...place })) },
    });
    editor.say(null);
    editor.edit("Place the site in the world", (values) => (values.world = world));
    editor.useTool();
  }

  function fields(point, index) {
    const change = (keys) => {
      Object.assign(point, keys);
      editor.refresh();
    };
    function take(text) {
      if (!placeIn(text))
        editor.say(`“${text}” is not a latitude and a longitude, such as 52.516275, 13.377704.`, true);
      change({ text, place: placeIn(text) });
    }
    const axisField = (label, axis) =>
      numberField(label, point.point_m[axis], (value_m) => change({ point_m: point.point_m.with(axis, value_m) }));
    return group(
      NAMES[index],
      textField("Latitude, longitude", point.text, take, { id: `place-${index}`, placeholder: "52.516275, 13.377704" }),
      line(axisField("x, m", 0), axisField("y, m", 1)),
    );
  }

  return {
    hint: () =>
      [
        "Click a point that you can find on a map, such as a corner of the building.",
        "Click a second point, far from the first.",
        "Paste each point’s latitude and longitude from the map.",
      ][points.length],
    panel: () => [
      points.map(fields),
      group(
        points.length ? null : "In the world",
        points.length < 2 && note("Click two points that are far apart, and give the latitude and longitude of each."),
        line(
          button("Cancel", () => editor.useTool()),
          button("Place the site", () => editor.attempt(apply), {
            kind: "primary",
            disabled: points.length < 2 || points.some(({ place }) => !place),
          }),
        ),
      ),
    ],
    reset: () => points.splice(0).length > 0,
    tap(pointer) {
      if (points.length === 2) return;
      points.push({ point_m: roundedPoint(snap(editor, pointer).point_m), text: "", place: null });
      editor.focusOn(`#place-${points.length - 1}`);
    },
    draw(pen, pointer) {
      points.forEach(({ point_m }, index) => {
        drawHandle(pen, point_m);
        drawTip(pen, NAMES[index], point_m);
      });
      if (pointer && points.length < 2) drawSnap(pen, snap(editor, pointer));
    },
  };
}
