// The Revisions panel: every saved state of the site file, and the way back to each.

import { dotted, timeText } from "../../util.js";
import { ask, group, note, part, row } from "../form.js";
import { sendChange, sync } from "../saving.js";
import { call } from "../server.js";

/** Ask, and restore a revision if the file still has the version `base`. Resolve to whether it was restored. */
export async function restore(number, base) {
  const text = "The site file and its plans go back to how they were. The present state stays in the list.";
  if (!(await ask(`Restore revision ${number}?`, text, { yes: "Restore" }))) return false;
  await sendChange(`editor/revisions/${number}/restore`, "POST", { base });
  return true;
}

export function revisionRow({ number, time_s, note: what, changes, present }, chosen) {
  const title = dotted(`Revision ${number}`, timeText(time_s, Date.now() / 1000));
  return row({
    mark: present ? "done" : "stale",
    title,
    subtitle: part("span", "wrapping", {}, dotted(what, changes)),
    end: present ? "Present" : "Restore",
    onclick: present ? null : () => chosen(number),
  });
}

export function revisionsPanel(editor) {
  let [revisions, listedFor] = [null, null];

  const choose = (number) =>
    editor.attempt(async () => {
      if (editor.draft.isDirty) throw new Error("Save or discard your changes first.");
      try {
        if (await restore(number, editor.draft.saved.version)) editor.say(`Revision ${number} is restored.`);
      } finally {
        editor.canvas.forgetPlans();
        await sync(editor);
        listedFor = null;
      }
    });

  function render() {
    if (listedFor !== editor.draft.saved) editor.attempt(async () => (revisions = await call("editor/revisions")));
    listedFor = editor.draft.saved;
    return group(
      "",
      revisions?.length
        ? revisions.map((each) => revisionRow(each, choose))
        : note(revisions ? "Each save will be listed here." : "Loading…"),
    );
  }

  return { name: "revisions", label: "Revisions", render, opened: () => (listedFor = null) };
}
