// Who runs which revision, and the way back to the one before.

import { capitalised, count, dotted } from "../../util.js";
import { ask, button, group, note, row } from "../form.js";
import { sync } from "../saving.js";

/** An anchor's mark and words by its state. Those that need attention come first. */
const STATES = {
  refused: ["anchor refused", "Refused"],
  fetching: ["anchor silent", "Fetching"],
  offline: ["anchor offline", "Offline"],
  ready: ["anchor silent", "Ready"],
  own_file: ["anchor up", "Own file"],
  current: ["done", "Current"],
};
const MAX_ROWS = 200;

const short = (digest) => digest?.slice(0, 8);

export function rolloutPart(editor) {
  let rollout = null;

  const load = async () => (rollout = await editor.call("rollout"));

  const undo = ({ revision, previous }) =>
    editor.attempt(async () => {
      if (editor.draft.isDirty) throw new Error("Save or discard your changes first.");
      const text = `The site file and the model go back to revision ${short(previous)}, on the server and on every anchor.`;
      if (!(await ask("Undo the rollout?", text, { yes: "Go back" }))) return;
      await editor.call(`rollout/undo?revision=${revision}`, { method: "POST" });
      editor.canvas.forgetPlans();
      await sync(editor);
    });

  function anchorRow({ id, state, revision, bundle, refusal }) {
    const [mark, end] = STATES[state];
    const subtitle = dotted(short(revision), bundle && `model ${short(bundle)}`);
    return [row({ mark, title: id, subtitle, end }), refusal && note(capitalised(refusal), "bad")];
  }

  function render() {
    if (!rollout) return null;
    const { revision, bundle, pending, previous, problem, anchors } = rollout;
    const ordered = Object.keys(STATES).flatMap((state) => anchors.filter((anchor) => anchor.state === state));
    const running = anchors.filter((anchor) => anchor.revision === revision && anchor.bundle === bundle);
    return group(
      "Rollout",
      note(
        `The server runs revision ${short(revision)}${bundle ? ` with model ${short(bundle)}` : ""}, as do ${count(running.length)} of ${count(anchors.length)} anchors.`,
      ),
      pending && note(`It changes to ${short(pending)} as soon as the anchors are ready.`, "warn"),
      problem && note(capitalised(problem), "bad"),
      previous && button("Undo the rollout", () => undo(rollout), { disabled: Boolean(pending) }),
      ordered.slice(0, MAX_ROWS).map(anchorRow),
      ordered.length > MAX_ROWS && note(`And ${count(ordered.length - MAX_ROWS)} more.`),
    );
  }

  return { load, render };
}
