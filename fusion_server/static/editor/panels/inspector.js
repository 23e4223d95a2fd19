// The card of whatever is selected. With several things of one kind, a field changes them all.

import { count, dotted, metres } from "../../util.js";
import { icon } from "../../controls.js";
import { button, choiceField, line, note, numberField, part, segments, textField } from "../form.js";
import { isGateway, isRough, receiverOf, receiversOf, setReceiver, setSurveyed } from "../site/anchors.js";
import { checkName, renameZone } from "../site/building.js";
import { areaOf, lengthOf, rounded } from "../site/geometry.js";
import { checkHeight, SURVEYED_CHOICES } from "../tools/anchors.js";
import { MATERIAL_CHOICES } from "../tools/walls.js";

const SINGULAR = { anchors: "Anchor", walls: "Wall", zones: "Zone", stairs: "Stairs" };

/** The anchor whose new id is being asked for, since its receiver is being swapped. */
let replacing = null;

export function inspector(editor) {
  const kinds = Map.groupBy(editor.selection, ({ key }) => key);
  const [key] = kinds.keys();
  const { selected: things, selection } = editor;
  const shared = {
    things,
    /** The value that all selected things share, or undefined. */
    common: (read) => (things.every((thing) => read(thing) === read(things[0])) ? read(things[0]) : undefined),
    /** Make a field's handler from a change to one thing. */
    changing: (label, change) => (value) =>
      editor.edit(label, (values) => selection.forEach(({ key, index }) => change(values[key][index], value, values))),
  };
  const {
    facts = "",
    fields = [],
    actions = [],
  } = kinds.size > 1 ? {} : { anchors, walls, zones, stairs }[key](editor, shared);
  const title =
    things.length > 1
      ? [...kinds]
          .map(([kind, { length }]) => `${count(length)} ${length > 1 ? kind : SINGULAR[kind].toLowerCase()}`)
          .join(", ")
      : SINGULAR[key];
  const close = part(
    "button",
    "icon",
    { ariaLabel: "Close", onclick: () => editor.select([]) },
    icon("m5.5 5.5 9 9m0-9-9 9"),
  );
  return [
    part("div", "heading", {}, part("div", "titles", {}, part("h2", "", {}, title), part("p", "", {}, facts)), close),
    fields,
    line(
      actions,
      button("Delete", () => editor.removeSelected(), { kind: "danger" }),
    ),
  ];
}

function anchors(editor, { things, common, changing }) {
  const [{ floor }, [anchor, other]] = [editor, things];
  const rename = (own, id, values) =>
    (own.id = checkName(
      id,
      values.anchors.map((each) => each.id),
    ));
  const replace = changing("Replace an anchor", (own, id, values) => {
    rename(own, id, values);
    delete own.calibration;
  });
  const setHeight = changing("Move", (own, height_m) => {
    checkHeight(editor, own.position_m, height_m);
    own.position_m[2] = rounded(floor.level_m + height_m);
  });
  const placeField = (label, axis) =>
    numberField(
      label,
      common((own) => own.position_m[axis]),
      changing("Move", (own, value_m) => (own.position_m[axis] = value_m)),
    );
  const angleField = (label, key) =>
    numberField(
      label,
      common((own) => own[key] ?? 0),
      changing("Turn an anchor", (own, angle_deg) => (own[key] = angle_deg)),
    );
  function toggleReplacing() {
    replacing = replacing === anchor ? null : anchor;
    editor.focusOn("#inspector input");
  }
  const isReplacing = replacing === anchor && !other;
  return {
    facts: dotted(floor.name, things.some(isRough) && "Rough: it gives no positions until it is measured or walked"),
    fields: [
      !other &&
        (isReplacing
          ? textField("Id of the new receiver", "", replace)
          : textField("Id, as the receiver names itself", anchor.id, changing("Rename an anchor", rename))),
      isReplacing && note("It takes this one’s place and angles. This one’s calibration is dropped."),
      line(
        placeField("x, m", 0),
        placeField("y, m", 1),
        numberField(
          "Height, m",
          common((own) => own.position_m[2] - floor.level_m),
          setHeight,
        ),
      ),
      !things.every(isGateway) &&
        line(angleField("Yaw, °", "yaw_deg"), angleField("Pitch, °", "pitch_deg"), angleField("Roll, °", "roll_deg")),
      line(
        choiceField(
          "Receiver",
          common(receiverOf),
          receiversOf(editor.values, editor.boards),
          changing("Change a receiver", setReceiver),
        ),
        segments(
          "Place and turn",
          common((own) => !isRough(own)),
          SURVEYED_CHOICES,
          changing("Mark as rough or measured", setSurveyed),
        ),
      ),
    ],
    actions: !other && button(isReplacing ? "Keep this receiver" : "Replace", toggleReplacing),
  };
}

function walls(_editor, { things, common, changing }) {
  const setMaterial = changing("Change a wall", (wall, material) => delete Object.assign(wall, { material }).loss_db);
  const setLoss = changing("Change a wall", (wall, loss_db) => (wall.loss_db = loss_db));
  return {
    facts: metres(things.reduce((sum, { line_m }) => sum + lengthOf(line_m), 0)),
    fields: line(
      choiceField(
        "Material",
        common(({ material }) => material),
        MATERIAL_CHOICES,
        setMaterial,
      ),
      numberField(
        "Or its own loss, dB",
        common(({ loss_db }) => loss_db),
        setLoss,
      ),
    ),
  };
}

function zones(editor, { things, common, changing }) {
  const setFloor = changing("Change a zone", (zone, name) => (name ? (zone.floor = name) : delete zone.floor));
  const floors = [editor.floor.name, ["", "All floors"]];
  return {
    facts: `${things.reduce((sum, { polygon_m }) => sum + areaOf(polygon_m), 0).toFixed(1)} m²`,
    fields: line(
      things.length === 1 &&
        textField(
          "Zone name",
          things[0].name,
          changing("Rename a zone", (zone, name, values) => renameZone(values, zone, name)),
        ),
      editor.floors.length > 1 &&
        choiceField(
          "Floor",
          common(({ floor }) => floor ?? ""),
          floors,
          setFloor,
        ),
    ),
  };
}

const stairs = (_editor, { common }) => ({ facts: common(({ floor }) => `Up from ${floor}`) });
