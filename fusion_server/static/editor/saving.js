// Keeping the draft and the site file in step: checking, saving, and taking in what others have changed.

import { ask } from "./form.js";
import { call } from "./server.js";
import { NEW_SITE } from "./site/building.js";

/** A draft is checked once it has rested for this long. */
const CHECK_AFTER_MS = 500;
const NAMED_CLASHES = 5;
const MAX_NOTE_CHARACTERS = 200;

/** Resolve to the site file: {values, version, exists}. One that does not exist yet starts as `NEW_SITE`. */
export async function readFile() {
  const { values, version } = await call("editor/site");
  return values.area ? { values, version, exists: true } : { values: NEW_SITE, version, exists: false };
}

/** Take in the file's changes. If they clash with unsaved ones, ask or leave them. Resolve to whether they are in. */
export async function sync(editor, { mayAsk = false } = {}) {
  const { draft } = editor;
  const { version } = draft.saved;
  const saved = await readFile();
  if (saved.version === version || draft.saved.version !== version) return true;
  const clashes = draft.clashesWith(saved);
  const winner = clashes.length ? mayAsk && (await askWhoWins(clashes)) : "mine";
  if (!winner) return false;
  draft.rebase(saved, winner);
  editor.select([]);
  return true;
}

function askWhoWins(clashes) {
  const named = clashes.slice(0, NAMED_CLASHES).join("; ") + (clashes.length > NAMED_CLASHES ? "; and more" : "");
  const text = `You and someone else have both changed: ${named}. All other changes, yours and theirs, are kept.`;
  return ask("The site file has changed", text, { theirs: "Take theirs", mine: "Keep mine" });
}

/** Save the draft. Resolve to whether the file now holds it. */
export async function save(editor) {
  if (editor.isSaving) return false;
  editor.isSaving = true;
  editor.refresh();
  const isSaved = await editor.attempt(() => write(editor));
  editor.isSaving = false;
  return Boolean(isSaved);
}

async function write(editor) {
  const { draft } = editor;
  const opened = draft.saved;
  if (!(await sync(editor, { mayAsk: true }))) return false;
  if (!draft.isDirty) return true;
  if (!draft.values.anchors?.length) throw new Error("A site needs an anchor before it can be saved. Your drawing is kept in this browser.");
  const { values, labels, saved } = draft;
  const written = await call("editor/site", { method: "PUT", json: { values, base: saved.version, note: noteOf(labels) } });
  draft.markSaved({ ...written, exists: true }, values, labels);
  editor.say(`Saved${saved === opened ? "" : ", together with someone else’s changes"}.${editor.live ? " The server is changing to it." : ""}`);
  return true;
}

/** Sum up some edits, such as "Draw walls (3), Place an anchor". */
function noteOf(labels) {
  const counted = [...Map.groupBy(labels, (label) => label)].map(([label, { length }]) => (length > 1 ? `${label} (${length})` : label));
  const characters = [...counted.join(", ")];
  return characters.slice(0, MAX_NOTE_CHARACTERS).join("") + (characters.length > MAX_NOTE_CHARACTERS ? "…" : "");
}

/** Have the server check each draft, so that a fault shows while its cause is still the last thing done. */
export function keepChecking(editor) {
  let [checked, timer] = [null, 0];
  async function check(values) {
    const failure = await call("editor/check", { json: { values } }).then(() => null, (error) => error);
    if (values !== editor.values) return;
    editor.problem = failure?.status === 400 ? editor.explain(failure) : null;
    editor.refresh();
  }
  editor.onChange(() => {
    if (checked === editor.values) return;
    checked = editor.values;
    clearTimeout(timer);
    if (checked.anchors?.length) timer = setTimeout(check, CHECK_AFTER_MS, checked);
    else editor.problem = null;
  });
}
