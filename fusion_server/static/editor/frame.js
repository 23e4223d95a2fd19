// The page around the drawing: the header, the tabs, the tool bar and the choice of floor.

import { byId, count, dotted, setText } from "../util.js";
import { icon } from "../controls.js";
import { group, note, part, show } from "./form.js";
import { inspector } from "./panels/inspector.js";

export function showFrame(editor) {
  const { tool, message } = editor;
  showHeader(editor);
  show(
    byId("tabs"),
    editor.panels.map((panel) =>
      part(
        "button",
        "",
        { ariaPressed: panel === editor.panel, onclick: () => editor.openPanel(panel.name) },
        panel.label,
      ),
    ),
  );
  // The first place is always filled, so that the fields after it stay where they are while they are typed in.
  const trouble = part("div", "", {}, editor.problem && group("This cannot be saved yet", note(editor.problem, "bad")));
  show(byId("panel"), trouble, tool.panel?.() ?? editor.panel.render());
  showOrHide("inspector", editor.selection.length > 0 && inspector(editor));
  show(
    byId("tools"),
    editor.tools.map((each) => toolButton(editor, each)),
  );
  byId("tools").classList.toggle("aside", tool === editor.panel.tool); // A small screen then has the room for the floor.
  showOrHide("tool-options", tool.options?.());
  show(byId("floors"), editor.floors.map((floor) => floorButton(editor, floor)).reverse());
  for (const radio of byId("floors").querySelectorAll("input")) radio.checked = radio.defaultChecked;
  byId("places").hidden = editor.floors.length < 2;
  show(byId("hint"), tool.hint && part("span", "", {}, tool.hint()));
  showOrHide("message", message?.text);
  byId("message").classList.toggle("bad", Boolean(message?.isBad));
}

function showOrHide(id, contents) {
  show(byId(id), contents);
  byId(id).hidden = !byId(id).firstChild;
}

function showHeader({ draft, values, file, live, isSaving, problem }) {
  const anchors = values.anchors?.length ?? 0;
  const [state, kind] = isSaving
    ? ["Saving", ""]
    : draft.isDirty
      ? ["Unsaved", problem ? "lost" : "unsaved"]
      : draft.saved.exists
        ? ["Saved", "live"]
        : ["New", ""];
  document.title = `${draft.isDirty ? "• " : ""}${values.name} · Crossfix editor`;
  setText(byId("site-name"), values.name);
  setText(
    byId("site-facts"),
    dotted(file.split(/[\\/]/).at(-1), `${count(anchors)} anchor${anchors === 1 ? "" : "s"}`),
  );
  setText(byId("status"), state);
  byId("status").className = `pill ${kind}`;
  byId("site-facts").title = file;
  byId("open-map").hidden = !live;
  Object.assign(byId("undo"), { disabled: !draft.undoLabel, title: dotted("Undo", draft.undoLabel, "Ctrl+Z") });
  Object.assign(byId("redo"), { disabled: !draft.redoLabel, title: dotted("Redo", draft.redoLabel, "Ctrl+Shift+Z") });
  byId("save").disabled = byId("discard").disabled = !draft.isDirty || isSaving;
}

function toolButton(editor, tool) {
  const properties = {
    ariaPressed: tool === editor.tool,
    title: dotted(tool.label, tool.shortcut.toUpperCase()),
    onclick: () => editor.useTool(tool),
  };
  return part("button", "", properties, icon(tool.icon), tool.label);
}

function floorButton(editor, { name }) {
  const radio = part("input", "", {
    type: "radio",
    name: "floor",
    defaultChecked: name === editor.floor.name,
    onchange: () => editor.showFloor(name),
  });
  return part("label", "place", {}, radio, part("bdi", "", {}, name));
}
