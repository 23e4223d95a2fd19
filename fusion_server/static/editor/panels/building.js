// The Building panel: what to do next, the floor on show, and the site as a whole.

import { count, dotted } from "../../util.js";
import { button, choiceField, group, line, note, numberField, pickFile, textField } from "../form.js";
import { isRough } from "../site/anchors.js";
import {
  addFloor,
  checkName,
  drawnBox,
  isBlank,
  Refused,
  removeFloor,
  renameFloor,
  setArea,
  setHeight,
  setPlan,
  tableOf,
} from "../site/building.js";
import { loadPlan, scaleTool, slideTool } from "../tools/plan.js";
import { MATERIAL_CHOICES } from "../tools/walls.js";
import { worldGroup } from "../tools/world.js";
import { importWalls } from "./import.js";

const PLAN_FILES = ".pdf,.png,.jpg,.jpeg,.webp,.tif,.tiff,.gif,.bmp,.svg";
const DRAWING_FILES = ".dxf,.geojson,.json,.zip,.imdf";
/** An area that reaches this far beyond all that is drawn is worth a remark. */
const SLACK_M = 1;

export function buildingPanel(editor) {
  // A file may also be dropped on the page.
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    const [file] = event.dataTransfer.files;
    if (!file) return;
    event.preventDefault();
    const isDrawing = DRAWING_FILES.split(",").some((suffix) => file.name.toLowerCase().endsWith(suffix));
    editor.attempt(() => (isDrawing ? importWalls : loadPlan)(editor, file));
  });
  return {
    name: "building",
    label: "Building",
    render: () => [advice(editor), floorGroup(editor), siteGroup(editor), worldGroup(editor)],
  };
}

function advice(editor) {
  const { floor, values } = editor;
  const rough = (values.anchors ?? []).filter(isRough).length;
  const [low_m, high_m] = drawnBox(values);
  const slack_m = Math.max(
    ...[0, 1].flatMap((axis) => [low_m[axis] - values.area.min_m[axis], values.area.max_m[axis] - high_m[axis]]),
  );
  const next = [
    [
      !floor.plan && !floor.walls.length && !floor.anchors.length,
      "Load a plan of this floor to draw over, or import its walls from a drawing.",
    ],
    [!floor.walls.length && !floor.anchors.length, "Draw the walls with Wall and Room, and then cut the doors."],
    [!floor.zones.length && !floor.anchors.length, "Take Zone, and click each room that you want positions to name."],
    [!floor.anchors.length, "Take Anchor, and click where each one hangs."],
    [
      rough,
      `${count(rough)} of the anchors are rough, and give no positions yet. Measure at least three on each floor, and walk a tag round for the rest.`,
    ],
  ].find(([applies]) => applies)?.[1];
  const isLoose = !editor.outline_m && floor.walls.length > 0 && floor.anchors.length > 0 && slack_m > SLACK_M;
  return (
    (next || isLoose) &&
    group(
      "Next",
      next && note(next),
      isLoose &&
        note(
          "The area reaches well beyond the drawing, and tags there count as inside. Close the outer walls, draw the floor’s edge with Shape, or fit the area below.",
        ),
    )
  );
}

function floorGroup(editor) {
  const { floor, floors } = editor;
  const below = floors[floors.indexOf(floor) - 1];
  const pick = (accept, take) => () => pickFile(accept, (file) => editor.attempt(() => take(editor, file)));

  function rename(name) {
    if (editor.edit("Rename a floor", (values) => renameFloor(values, floor.name, name))) editor.showFloor(name);
  }

  const adding = (isBelow) => () => {
    editor.edit("Add a floor", (values) => addFloor(values, isBelow));
    editor.showFloor(editor.floors.at(isBelow ? 0 : -1).name);
  };

  function remove() {
    editor.select([]);
    editor.edit("Delete a floor", (values) => removeFloor(values, floor.name));
  }

  const setSlab = (material) =>
    editor.edit("Change a slab", (values) => delete Object.assign(tableOf(values, floor.name), { material }).loss_db);
  const copyWalls = () =>
    editor.edit(
      "Copy walls",
      (values) =>
        (values.walls = [
          ...values.walls,
          ...structuredClone(below.walls).map((wall) => ({ ...wall, floor: floor.name })),
        ]),
    );
  return group(
    "This floor",
    line(
      textField("Floor name", floor.name, rename),
      numberField(
        "Storey height, m",
        floor.ceiling_m - floor.level_m,
        (height_m) => editor.edit("Change a floor’s height", (values) => setHeight(values, floor.name, height_m)),
        { above: 0 },
      ),
      below &&
        choiceField(
          "Slab under it",
          floor.loss_db === undefined ? (floor.material ?? "concrete") : `${floor.loss_db} dB`,
          MATERIAL_CHOICES,
          setSlab,
        ),
    ),
    note(
      dotted(
        `Level ${floor.level_m} m`,
        ...["walls", "zones", "anchors"].map(
          (key) => `${count(floor[key].length)} ${floor[key].length === 1 ? key.slice(0, -1) : key}`,
        ),
      ),
    ),
    line(
      button(floor.plan ? "Replace the plan" : "Load a plan", pick(PLAN_FILES, loadPlan)),
      button("Import walls", pick(DRAWING_FILES, importWalls)),
    ),
    floor.plan &&
      line(
        button("Scale plan", () => editor.useTool(scaleTool(editor))),
        button("Move plan", () => editor.useTool(slideTool(editor))),
        button("Remove plan", () => editor.edit("Remove a plan", (values) => setPlan(values, floor.name, null))),
      ),
    below?.walls.length > 0 && !floor.walls.length && button("Copy the walls of the floor below", copyWalls),
    line(
      button("Add a floor", adding(false)),
      button("Add a basement", adding(true)),
      floors.length > 1 && button("Delete floor", remove, { kind: "danger" }),
    ),
  );
}

function siteGroup(editor) {
  const { name, area } = editor.values;
  const box_m = [area.min_m.slice(0, 2), area.max_m.slice(0, 2)];
  const changeArea = (changed_m) => editor.edit("Change the area", (values) => setArea(values, changed_m));
  const edgeField = (label, side, axis) =>
    numberField(label, box_m[side][axis], (value_m) => changeArea(box_m.with(side, box_m[side].with(axis, value_m))));
  const heightField = (label, end) =>
    numberField(label, area.tag_height_m[end], (height_m) =>
      editor.edit("Change the tags’ heights", (values) => {
        const [low_m, high_m] = (values.area.tag_height_m = area.tag_height_m.with(end, height_m));
        if (low_m > high_m) throw new Refused("The lowest height must not be above the highest.");
      }),
    );
  return group(
    "The site",
    textField(
      "Site name",
      name,
      (text) => editor.edit("Rename the site", (values) => (values.name = checkName(text))),
      { disabled: editor.live },
    ),
    editor.live && note("The name is part of every MQTT topic, so it cannot change while the site runs."),
    line(heightField("Tags’ lowest height, m", 0), heightField("and highest", 1)),
    line(edgeField("Area: left", 0, 0), edgeField("right", 1, 0), edgeField("bottom", 0, 1), edgeField("top", 1, 1)),
    button("Fit the area to the drawing", () => changeArea(drawnBox(editor.values)), {
      disabled: isBlank(editor.values),
    }),
  );
}
