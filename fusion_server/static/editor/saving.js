// Keeping the draft and the site file in step: checking, saving, and taking in what others have changed.

import { Cancelled } from "../admin.js";
import { ask } from "./form.js";
import { call } from "./server.js";
import { NEW_SITE } from "./site/building.js";
import { withUids } from "./site/uids.js";

/** A draft is checked once it has rested for this long. */
const CHECK_AFTER_MS = 500;
/** A save that another has overtaken is joined with it and tried again, this many times in all. */
const MAX_TRIES = 10;
const NAMED_CLASHES = 5;
const MAX_NOTE_CHARACTERS = 200;

/** Resolve to the site file: {values, version, exists}. One that does not exist yet starts as `NEW_SITE`. */
export async function readFile() {
  const answer = await call("editor/site");
  const exists = Boolean(answer.values.area);
  return { values: exists ? withUids(answer) : NEW_SITE, version: answer.version, exists };
}

/**
 * Take in the file's changes. If they clash with unsaved ones, ask or leave them. Resolve to null if they were left,
 * and otherwise to the sentences that were shown about things that had to be renamed.
 */
export async function sync(editor, { mayAsk = false } = {}) {
  const { draft } = editor;
  const base = draft.saved;
  const saved = await readFile();
  if (draft.saved !== base) return sync(editor, { mayAsk });
  if (saved.version === base.version) return [];
  const mine = draft.values;
  const merge = (winner) => call("editor/merge", { json: { base: base.values, mine, theirs: saved.values, winner } });
  let merged = draft.isDirty ? await merge("mine") : { values: saved.values, clashes: [], renamed: [] };
  if (merged.clashes.length) {
    const winner = mayAsk && (await askWhoWins(merged.clashes));
    if (!winner) return null;
    if (winner === "theirs") merged = await merge(winner);
  }
  if (draft.saved !== base || draft.values !== mine) return sync(editor, { mayAsk }); // Work went on meanwhile.
  draft.rebase(saved, merged.values);
  editor.select([]);
  if (merged.renamed.length) editor.say(merged.renamed.join(" "));
  return merged.renamed;
}

/** Take in what can be taken in without a question. A failure can wait for the save. */
export const catchUp = (editor) => editor.isSaving || sync(editor).catch(() => {});

export async function discard(editor) {
  const saved = await readFile();
  editor.select([]);
  editor.draft.discard(saved);
}

/** Send a change of the site file. If it would stop the locating of tags, ask first. */
export async function sendChange(path, method, json) {
  try {
    return await call(path, { method, json });
  } catch (error) {
    if (error.status !== 428) throw error;
    if (!(await ask("Stop locating tags?", error.message, { yes: "Go ahead" })))
      throw new Cancelled("The site file is as it was.");
    return call(path, { method, json: { ...json, may_stop_locating: true } });
  }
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
  const [opened, remarks] = [draft.saved, []];
  for (let tries = 1; ; tries += 1) {
    const renamed = await sync(editor, { mayAsk: true });
    if (!renamed) return false;
    remarks.push(...renamed);
    if (!draft.isDirty) return true;
    if (!draft.values.anchors?.length)
      throw new Error("A site needs an anchor before it can be saved. Your drawing is kept in this browser.");
    const { values, labels, saved } = draft;
    const overtaken = (error) => (error.status === 409 && tries < MAX_TRIES ? null : Promise.reject(error));
    const written = await sendChange("editor/site", "PUT", { values, base: saved.version, note: noteOf(labels) }).catch(
      overtaken,
    );
    if (!written) continue;
    draft.markSaved({ version: written.version, exists: true }, values, labels);
    const outcome = `Saved${saved === opened ? "" : ", together with someone else’s changes"}.`;
    editor.say([outcome, ...remarks, ...(editor.live ? ["The server is changing to it."] : [])].join(" "));
    return true;
  }
}

/** Sum up some edits, such as "Draw walls (3), Place an anchor". */
function noteOf(labels) {
  const counted = [...Map.groupBy(labels, (label) => label)].map(([label, { length }]) =>
    length > 1 ? `${label} (${length})` : label,
  );
  const characters = [...counted.join(", ")];
  return characters.slice(0, MAX_NOTE_CHARACTERS).join("") + (characters.length > MAX_NOTE_CHARACTERS ? "…" : "");
}

/** Have the server check each draft, so that a fault shows while its cause is still the last thing done. */
export function keepChecking(editor) {
  let [checked, timer] = [null, 0];
  async function check(values) {
    const answer = await call("editor/check", { json: { values } }).catch((error) => error);
    if (values !== editor.values) return;
    editor.problem = answer.status === 400 ? editor.explain(answer) : null;
    // An outline that the file gives is known here already, and must not linger once it is removed.
    editor.checkedOutlines_m = Object.fromEntries(
      editor.floors.map(({ name, outline_m }) => [name, outline_m ? null : answer.outlines_m?.[name]]),
    );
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
