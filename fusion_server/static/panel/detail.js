// The selected tag's card.

import { errorOf } from "../model.js";
import { ago, byId, element, metres, setText, timeText } from "../util.js";

export function showDetail({ model, selection, replay }) {
  const { id, tag } = selection;
  byId("detail").hidden = id === null;
  if (id === null) return;
  const replaying = replay.id !== null;
  const { heard, position } = replaying
    ? (replay.moment ?? {})
    : { heard: tag && model.isFresh(tag), position: tag?.position };

  let state = heard ? "Live" : tag ? `Stale, last heard ${ago(model.ageOf(tag))}` : "Not being heard";
  if (replaying) state = position && !heard ? `Replay, not heard since ${timeText(position.time_s, model.now_s)}` : "Replay";
  byId("detail-mark").className = `mark ${heard ? "chosen" : "stale"}`;
  setText(byId("detail-name"), model.labelOf(id));
  setText(byId("detail-state"), [state, position?.zones.join(", "), model.names.has(id) && id].filter(Boolean).join(" · "));
  showFacts(position ? factsOf(position, heard, model.anchors.length) : []);

  byId("follow").ariaPressed = selection.following;
  byId("follow").disabled = !position;
  byId("open-replay").ariaPressed = replaying;
  byId("open-replay").disabled = !model.site.history;
  setText(byId("open-replay"), !model.site.history ? "No history is kept" : replaying ? "Stop replay" : "Replay history");
}

function factsOf(position, heard, anchors) {
  const speed_m_s = heard && position.raw ? Math.hypot(position.vx_m_s, position.vy_m_s) : null;
  return [
    ["x", metres(position.x_m)],
    ["y", metres(position.y_m)],
    ["95% within", metres(position.radius95_m)],
    ["Speed", speed_m_s === null ? "–" : `${speed_m_s.toFixed(1)} m/s`],
    ["Heard by", `${position.anchors} of ${anchors}`],
    "true_x_m" in position ? ["True error", metres(errorOf(position))] : ["Height", metres(position.z_m)],
  ];
}

function showFacts(facts) {
  const list = byId("detail-facts");
  if (list.children.length !== facts.length) {
    list.replaceChildren(...facts.map(() => element("div", "", element("dt"), element("dd"))));
  }
  facts.forEach((texts, row) => texts.forEach((text, column) => setText(list.children[row].children[column], text)));
}
