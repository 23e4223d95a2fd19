// Wiring the editor together.

import { byId, capitalised, setText } from "../util.js";
import { Canvas } from "./canvas.js";
import { Editor } from "./editor.js";
import { EXTENSIONS } from "./extensions.js";
import { button, group, note, show } from "./form.js";
import { showFrame } from "./frame.js";
import { watchKeys } from "./keys.js";
import { buildingPanel } from "./panels/building.js";
import { contentsPanel } from "./panels/contents.js";
import { restore, revisionRow, revisionsPanel } from "./panels/revisions.js";
import { catchUp, keepChecking, readFile } from "./saving.js";
import { call, takeLink } from "./server.js";
import { Draft } from "./site/draft.js";
import { Shelf } from "./site/shelf.js";
import { anchorTool } from "./tools/anchors.js";
import { drawThings, selectTool } from "./tools/select.js";
import { shapeTool } from "./tools/shape.js";
import { doorTool, roomTool, stairsTool, wallTool } from "./tools/walls.js";
import { outlineTool, zoneTool } from "./tools/zones.js";

async function start(about, saved) {
  const shelf = new Shelf(about.file);
  const editor = new Editor(about, new Draft(shelf, await shelf.takeOver(), saved));
  editor.canvas = new Canvas(editor);
  editor.anchorTool = anchorTool(editor);
  editor.tools.push(
    ...[selectTool, wallTool, roomTool, doorTool, stairsTool, shapeTool, zoneTool, outlineTool].map((make) =>
      make(editor),
    ),
    editor.anchorTool,
  );
  editor.addPanel(buildingPanel(editor));
  editor.addPanel(contentsPanel(editor));
  for (const extend of EXTENSIONS) extend(editor);
  editor.addPanel(revisionsPanel(editor));
  editor.addLayer((pen) => drawThings(pen, editor.selected, pen.palette.chosen));
  editor.onChange(() => showFrame(editor));
  editor.useTool();
  keepChecking(editor);
  watchKeys(editor);

  addEventListener("refused", (/** @type {CustomEvent} */ { detail }) => editor.say(detail, true));
  // Coming back from a text editor or another tab shows what was changed there.
  addEventListener("focus", () => catchUp(editor));
  addEventListener("beforeunload", (event) => editor.draft.isKept || event.preventDefault());
  if (editor.draft.isDirty)
    editor.say(
      `Your unsaved changes are back.${shelf.waiting ? " Another closed tab left some too: open the editor in a new tab to see them." : ""}`,
    );
  if (editor.draft.saved.version !== saved.version) catchUp(editor);
}

/** With no site to edit, say why. If the file is at fault, offer its revisions. */
async function showFailure(error) {
  const revisions = error.status === 400 ? await call("editor/revisions") : [];
  const choose = (number) => restore(number, null).then(() => location.reload(), showFailure);
  setText(byId("status"), "Not open");
  byId("tool-box").hidden = true;
  show(
    byId("panel"),
    group(
      "The site cannot be opened",
      note(capitalised(error.message), "bad"),
      button("Try again", () => location.reload()),
    ),
    revisions.length > 0 &&
      group(
        "Mend the file by hand, or restore a revision",
        revisions.map((each) => revisionRow(each, choose)),
      ),
  );
}

takeLink();
addEventListener("hashchange", () => takeLink() && location.reload());
await call("editor")
  .then(async (about) => [about, await readFile()])
  .then((opened) => start(...opened), showFailure);
