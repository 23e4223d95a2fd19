// Importing a drawing or an indoor map: choosing layers, materials, floors and the unit, with the result on the floor.

import { count, metres } from "../../util.js";
import { button, choiceField, group, line, note, numberField } from "../form.js";
import { add, closed, minus } from "../site/geometry.js";
import { addBuilding, additions, boxOf, guessFloors } from "../site/importing.js";
import { trace } from "../sketch.js";
import { MATERIAL_CHOICES } from "../tools/walls.js";

const LAYER_CHOICES = [["", "Not walls"], ["by thickness", "Brick if thick, else plasterboard"], ...MATERIAL_CHOICES];
/** @type {[number, string][]} */
const UNITS = [
  [0.001, "Millimetres"],
  [0.01, "Centimetres"],
  [1, "Metres"],
  [0.0254, "Inches"],
  [0.3048, "Feet"],
  [1200 / 3937, "US survey feet"],
];

const some = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Read a file, and take in hand a tool that shows its building until that is added or dropped. */
export async function importWalls(editor, file) {
  /** The server's answer, and the box around it. */
  let [result, box_m] = [null, null];
  let choices = { shift_m: [0, 0], world: editor.values.world, origin_m: editor.values.area.drawing_origin_m };
  let [latest, isReading] = [0, false];
  /** By a level's name, the index of the floor that the user has chosen for it, or null to leave it out. */
  let chosenFloors = new Map();
  /** The shift that `result` was read with. */
  let shifted_m;

  async function read(changed) {
    choices = { ...choices, ...changed };
    const own = (latest += 1);
    isReading = true;
    editor.refresh();
    try {
      const answer = await editor.call(`editor/walls?${new URLSearchParams({ choices: JSON.stringify(choices) })}`, {
        body: file,
      });
      if (own !== latest) return;
      [result, box_m, shifted_m] = [answer, boxOf(answer), choices.shift_m];
      choices.materials = Object.fromEntries(
        answer.layers.filter(({ material }) => material).map(({ name, material }) => [name, material]),
      );
      if (result.walls.length) editor.canvas.reveal(box_m);
    } finally {
      if (own === latest) isReading = false;
    }
  }

  const choose = (changed) => editor.attempt(() => read(changed));

  let [plan, planFor] = [null, []];
  /** {indices, added}: each level's floor, and what would be added to it. */
  function planned() {
    const { floor, floors, values } = editor;
    // While one of several levels is looked at, the others stay where they are.
    const question = [result, values, chosenFloors, result.levels.length === 1 && floor];
    if (question.some((each, index) => each !== planFor[index])) {
      const indices = guessFloors(result, floors, floor).map((index, number) =>
        chosenFloors.has(result.levels[number].name) ? chosenFloors.get(result.levels[number].name) : index,
      );
      [plan, planFor] = [{ indices, added: additions(result, indices, floors) }, question];
    }
    return plan;
  }

  const newCount = (key) => planned().added.reduce((sum, each) => sum + each[key].length, 0);
  const hasNews = () =>
    planned().added.length > 0 &&
    (["walls", "zones", "stairs", "rings_m"].some(newCount) || (result.world && !editor.values.world));

  function accept() {
    let names = [];
    editor.edit("Import walls", (values) => (names = addBuilding(values, result, planned().added)));
    if (names.length && !names.includes(editor.floor.name)) editor.showFloor(names[0]);
    editor.canvas.fit();
    editor.useTool();
  }

  const cornerField = (label, axis) =>
    numberField(label, box_m[0][axis], (value_m) =>
      choose({ shift_m: choices.shift_m.with(axis, add(shifted_m, box_m[0], -1)[axis] + value_m) }),
    );

  function layerField({ name, pieces }) {
    const chosen = (material) => choose({ materials: { ...choices.materials, [name]: material || undefined } });
    return choiceField(
      `${name} (${count(pieces)})`,
      Object.hasOwn(choices.materials, name) ? (choices.materials[name] ?? "") : "",
      LAYER_CHOICES,
      chosen,
    );
  }

  function levelField({ name }, number) {
    const [{ floors }, { indices }] = [editor, planned()];
    const [lowest, highest] = [Math.min(0, ...indices) - 1, Math.max(floors.length - 1, ...indices) + 1];
    const labelOf = (index) =>
      index < 0
        ? `A new floor, ${-index} below the lowest`
        : index >= floors.length
          ? `A new floor, ${index + 1 - floors.length} above the top`
          : floors[index].name || "This floor";
    const options = Array.from({ length: highest - lowest + 1 }, (_, step) => [
      highest - step,
      labelOf(highest - step),
    ]);
    return choiceField(name, indices[number], [...options, [null, "Leave it out"]], (index) => {
      chosenFloors = new Map(chosenFloors).set(name, index);
      editor.refresh();
    });
  }

  function panel() {
    const { walls, zones, levels, notes, problem, unit_m, unit_guessed, layers, world } = result;
    const unit = UNITS.find(([each_m]) => Math.abs(each_m / unit_m - 1) < 1e-7)?.[0] ?? unit_m;
    const found = [some(walls.length, "wall"), zones.length && some(zones.length, "room")]
      .filter(Boolean)
      .join(" and ");
    const isOverOld = planned().added.some(({ index }) => editor.floors[index]?.walls.length);
    return [
      group(
        `Walls from ${file.name}`,
        problem
          ? note(editor.explain({ message: problem }), "bad")
          : note(
              `${found}${levels.length > 1 ? ` on ${levels.length} levels` : ""}, over ${minus(box_m[1], box_m[0]).map(metres).join(" × ")}.`,
            ),
        isOverOld &&
          note(
            `New: ${some(newCount("walls"), "wall")}${zones.length ? ` and ${some(newCount("zones"), "room")}` : ""}. The walls that stand, and their doors, stay as they are.`,
          ),
        notes.map((text) => note(text, "warn")),
        unit_guessed && note("The file names no unit, so this one is a guess. Check the size.", "warn"),
        unit_m && choiceField("Unit", choices.unit_m ?? unit, UNITS, (chosen_m) => choose({ unit_m: chosen_m })),
        world &&
          !problem &&
          note(
            choices.world
              ? "Its latitudes and longitudes say where in the site it lies."
              : "The site takes its place in the world from this file.",
          ),
        !problem && line(cornerField("Left edge at x, m", 0), cornerField("Lower edge at y, m", 1)),
        world &&
          !choices.world &&
          numberField("Bearing of +x, °", world.x_bearing_deg, (x_bearing_deg) =>
            choose({ x_bearing_deg: x_bearing_deg % 360 }),
          ),
        line(
          button("Cancel", () => editor.useTool()),
          button(isReading ? "Reading…" : "Add the walls", accept, {
            kind: "primary",
            disabled: isReading || !hasNews(),
          }),
        ),
      ),
      levels[0]?.name && group("The floor of each level", levels.map(levelField).reverse()),
      group("Layers", layers.map(layerField)),
    ];
  }

  function draw(pen) {
    const { added } = planned();
    const here = added.filter(({ index }) => editor.floors[index] === editor.floor);
    for (const { walls, zones } of here.length ? here : added.slice(0, 1)) {
      trace(
        pen,
        zones.map(({ polygon_m }) => closed(polygon_m)),
        null,
        pen.palette.tag,
        1,
        [3, 4],
      );
      trace(
        pen,
        walls.map(({ line_m }) => line_m),
        null,
        pen.palette.chosen,
        2,
      );
    }
  }

  editor.say("Reading the drawing…");
  await read({});
  editor.say(null);
  editor.useTool({
    panel,
    draw,
    hint: () => "Choose the layers that hold walls. The two faces of a wall become one line.",
  });
}
