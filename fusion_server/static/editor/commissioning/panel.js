// The Radios panel of a running server: radios that wait to be placed, and who runs which revision.

import { Cancelled } from "../../admin.js";
import { note } from "../form.js";
import { radiosPart } from "./radios.js";
import { rolloutPart } from "./rollout.js";

/** Radios send their levels this often. */
const POLL_MS = 1000;

export function commissioning(editor) {
  if (!editor.live) return;
  const parts = [radiosPart(editor), rolloutPart(editor)];
  let [isPolling, failure] = [false, null];

  /** Ask for as long as the panel is open. After a refused token it stops, so that the question is not put again. */
  async function poll() {
    const error = await Promise.all(parts.map((each) => each.load())).then(
      () => null,
      (thrown) => thrown,
    );
    failure = error && editor.explain(error);
    isPolling = editor.panel.name === "radios" && !(error instanceof Cancelled);
    if (isPolling) setTimeout(poll, POLL_MS);
    editor.refresh();
  }

  editor.addPanel({
    name: "radios",
    label: "Radios",
    render: () => [failure && note(failure, "bad"), parts.map((each) => each.render())],
    opened() {
      if (!isPolling) poll();
      isPolling = true;
    },
  });
}
