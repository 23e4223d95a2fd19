// Importing walls from a DXF or GeoJSON file: choosing layers, materials and the unit, with the result on the floor.

import { count, metres } from "../../util.js";
import { button, choiceField, group, line, note, numberField } from "../form.js";
import { isBlank, onFloor, setArea } from "../site/building.js";
import { add, boxAround, minus, roundedPoint } from "../site/geometry.js";
import { missingWalls } from "../site/walls.js";
import { trace } from "../sketch.js";
import { MATERIAL_CHOICES } from "../tools/walls.js";

const LAYER_CHOICES = [["", "Not walls"], ["by thickness", "Brick if thick, else plasterboard"], ...MATERIAL_CHOICES];
const UNITS = [[0.001, "Millimetres"], [0.01, "Centimetres"], [1, "Metres"], [0.0254, "Inches"], [0.3048, "Feet"]];

/** Read a file, and take in hand a tool that shows its walls until they are added or dropped. */
export async function importWalls(editor, file) {
  /** The server's answer, the walls' box, and how far the user has moved them. */
  let [result, box_m, by_m] = [null, null, [0, 0]];
  let [choices, latest, isReading] = [{}, 0, false];

  async function read(changed) {
    choices = { ...choices, ...changed };
    const own = (latest += 1);
    isReading = true;
    editor.refresh();
    try {
      const answer = await editor.call(`editor/walls?${new URLSearchParams({ choices: JSON.stringify(choices) })}`, { body: file });
      if (own !== latest) return;
      [result, box_m] = [answer, boxAround(answer.walls.flatMap(({ line_m }) => line_m))];
      choices.materials = Object.fromEntries(answer.layers.filter(({ material }) => material).map(({ name, material }) => [name, material]));
      if (result.walls.length) editor.canvas.reveal(box_m.map((corner_m) => add(corner_m, by_m)));
    } finally {
      if (own === latest) isReading = false;
    }
  }

  const choose = (changed) => editor.attempt(() => read(changed));

  let [missing, missingFor] = [[], []];
  /** The walls that would be added: those of the drawing, where the user has put it, that the floor does not have yet. */
  function placed() {
    const { floor } = editor;
    const question = [result, floor, ...by_m];
    if (question.some((each, index) => each !== missingFor[index])) {
      const walls = result.walls.map(({ line_m, material }) => ({ ...onFloor(floor), line_m: line_m.map((corner_m) => roundedPoint(add(corner_m, by_m))), material }));
      [missing, missingFor] = [missingWalls(floor, walls), question];
    }
    return missing;
  }

  function accept() {
    editor.edit("Import walls", (values) => {
      if (isBlank(values)) setArea(values, box_m.map((corner_m) => add(corner_m, by_m)));
      values.walls = [...(values.walls ?? []), ...structuredClone(placed())];
    });
    editor.canvas.fit();
    editor.useTool();
  }

  const cornerField = (label, axis) => numberField(label, box_m[0][axis] + by_m[axis], (value_m) => {
    by_m[axis] = value_m - box_m[0][axis];
    editor.refresh();
  });

  function layerField({ name, pieces }) {
    const chosen = (material) => choose({ materials: { ...choices.materials, [name]: material || undefined } });
    return choiceField(`${name} (${count(pieces)})`, Object.hasOwn(choices.materials, name) ? (choices.materials[name] ?? "") : "", LAYER_CHOICES, chosen);
  }

  function panel() {
    const { walls, problem, unit_m, unit_guessed, layers } = result;
    const unit = UNITS.find(([each_m]) => Math.abs(each_m / unit_m - 1) < 1e-6)?.[0] ?? unit_m;
    return [
      group(
        `Walls from ${file.name}`,
        problem ? note(editor.explain({ message: problem }), "bad") : note(`${count(walls.length)} walls, over ${minus(box_m[1], box_m[0]).map(metres).join(" × ")}.`),
        !problem && editor.floor.walls.length > 0 && note(`New on this floor: ${count(placed().length)}. The walls that stand, and their doors, stay as they are.`),
        unit_guessed && note("The file names no unit, so this one is a guess. Check the size.", "warn"),
        unit_m && choiceField("Unit", choices.unit_m ?? unit, UNITS, (chosen_m) => choose({ unit_m: chosen_m })),
        !problem && line(cornerField("Left edge at x, m", 0), cornerField("Lower edge at y, m", 1)),
        line(button("Cancel", () => editor.useTool()), button(isReading ? "Reading…" : "Add the walls", accept, { kind: "primary", disabled: isReading || !placed().length })),
      ),
      group("Layers", layers.map(layerField)),
    ];
  }

  editor.say("Reading the drawing…");
  await read({});
  editor.say(null);
  editor.useTool({
    panel,
    hint: () => "Choose the layers that hold walls. The two faces of a wall become one line.",
    draw: (pen) => trace(pen, placed().map(({ line_m }) => line_m), null, pen.palette.chosen, 2),
  });
}
