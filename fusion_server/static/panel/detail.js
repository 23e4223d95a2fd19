// The selected tag's card.

import { labelTexts } from "../assets.js";
import { isOutside, placeOf } from "../floors.js";
import { errorOf } from "../model.js";
import { chips } from "../sheets/parts.js";
import { ago, byId, dotted, element, level, metres, setText, timeText } from "../util.js";

/** Of the anchors that hear a tag with no position, the card names this many. */
const MAX_ANCHORS = 6;

/** @param {State} state */
export function showDetail({ model, selection, replay }) {
  const { id, tag } = selection;
  byId("detail").hidden = id === null;
  if (id === null)
    return ["name", "state", "labels", "telemetry", "facts"].forEach((part) =>
      byId(`detail-${part}`).replaceChildren(),
    );
  const replaying = replay.id !== null;
  if (!tag) model.lastSeen.lookUp(id);
  const { heard, position } = replaying
    ? (replay.moment ?? {})
    : { heard: tag && model.isFresh(tag), position: selection.position };
  const hearing = !replaying && model.hearingOf(id);

  const state = replaying ? replayState(model, heard, position) : liveState(model, selection, heard, hearing);
  const shared = position?.shared_id && "Two tags seem to use this id";
  const evidence = replaying ? null : selection.evidence;
  const refusal = (hearing || evidence)?.refusal;
  const refused = refusal && `Its presses are being refused: ${refusal}`;
  byId("detail-mark").className =
    `mark ${hearing ? "heard" : !heard ? "stale" : isOutside(position) ? "outside" : "chosen"}`;
  setText(byId("detail-name"), model.labelOf(id));
  setText(
    byId("detail-state"),
    dotted(state, ...(position && !hearing ? placeOf(position) : []), model.assets.of(id).name && id, shared, refused),
  );
  const asset = model.assets.of(id);
  showChips(byId("detail-labels"), [asset.kind, ...labelTexts(asset)].filter(Boolean));
  showChips(byId("detail-telemetry"), replaying ? [] : model.telemetry.texts(id, model.now_s));
  const located = position ? [...factsOf(model, position, heard), ...levelFacts(evidence?.levels ?? [])] : [];
  showFacts(hearing ? hearingFacts(model, hearing, position) : located);

  byId("follow").ariaPressed = String(selection.following);
  byId("follow").disabled = byId("near-tag").disabled = !position;
  byId("open-replay").ariaPressed = String(replaying);
  byId("open-replay").disabled = byId("open-timeline").disabled = !model.site.history;
  setText(
    byId("open-replay"),
    !model.site.history ? "No history is kept" : replaying ? "Stop replay" : "Replay history",
  );
}

function liveState(model, { tag, position }, heard, hearing) {
  if (heard) return "Live";
  if (hearing)
    return `Heard${model.isRecent(hearing) ? "" : ` ${ago(model.ageOf(hearing))}`}, but too poorly for a position`;
  if (tag) return `Stale, last heard ${ago(model.ageOf(position))}`;
  return position ? `Not being heard, last seen ${ago(model.ageOf(position))}` : "Not being heard";
}

function replayState(model, heard, position) {
  return position && !heard ? `Replay, not heard since ${timeText(position.time_s, model.now_s)}` : "Replay";
}

/**
 * @param {Model} model
 * @param {Position} position
 */
function factsOf(model, position, heard) {
  const place = [
    ["x", metres(position.x_m)],
    ["y", metres(position.y_m)],
    ["95% within", metres(position.radius95_m)],
  ];
  if (!heard) return [...place, ["Last seen", timeText(position.time_s, model.now_s)]];
  const height_m = position.z_m - (model.site.floors.length ? model.floorOf(position).level_m : 0);
  return [
    ...place,
    ["Speed", "vx_m_s" in position ? `${Math.hypot(position.vx_m_s, position.vy_m_s).toFixed(1)} m/s` : "–"],
    ["Heard by", `${position.anchors} of ${model.anchors.length}`],
    "true_x_m" in position ? ["True error", metres(errorOf(position))] : ["Height", metres(height_m)],
  ];
}

const levelFacts = (heard) => heard.map(({ anchor, rssi_dbm }) => [anchor, level(rssi_dbm) || "Hears it"]);

function hearingFacts(model, { heard }, position) {
  const levels = levelFacts(heard.slice(0, MAX_ANCHORS));
  return position
    ? [...levels, ["Last seen", dotted(timeText(position.time_s, model.now_s), ...placeOf(position))]]
    : levels;
}

function showChips(line, texts) {
  if (line.textContent !== texts.join("")) line.replaceChildren(...chips(texts));
}

function showFacts(facts) {
  const list = byId("detail-facts");
  if (list.children.length !== facts.length) {
    list.replaceChildren(...facts.map(() => element("div", "", element("dt"), element("dd"))));
  }
  facts.forEach((texts, row) => texts.forEach((text, column) => setText(list.children[row].children[column], text)));
}
