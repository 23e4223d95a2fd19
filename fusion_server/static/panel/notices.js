// The notices that say why the map is not as it should be. Each is [tone, title, advice].

import { byId, capitalised, count, element, isolated, setText } from "../util.js";

/** The server notices a hung broker within this time. Until then, nothing else is blamed for a lack of positions. */
const BROKER_NOTICED_S = 3;

/** @param {State} state */
export function showNotices({ model, selection, replay, plans }) {
  const notices = [liveNotice(model, replay.id !== null)];
  if (model.link === "live")
    notices.push(refusalNotice(model), faultNotice(model), historyNotice(model), planNotice(plans, selection.floor));
  const shown = notices.filter(Boolean);
  const box = byId("notice");
  box.hidden = !shown.length;
  if (box.children.length !== shown.length)
    box.replaceChildren(...shown.map(() => element("p", "", element("strong"), element("span"))));
  shown.forEach(([tone, ...texts], row) => {
    box.children[row].className = tone;
    texts.forEach((text, index) => setText(box.children[row].children[index], text));
  });
}

/**
 * The first break on the way from the tags to the page, counted from the page: all else follows from it.
 * @param {Model} model
 */
function liveNotice({ link, site, contact_s, ready, anchors, tags, unlocated }, replaying) {
  if (link === "connecting") return null;
  const lastKnown = tags.size && !replaying ? "These are the last known positions. " : "";
  if (link === "lost")
    return ["bad", site ? "Connection lost" : "The server cannot be reached", `${lastKnown}Trying again…`];
  if (!ready.broker)
    return ["bad", "The server has lost its MQTT broker", "No positions can arrive until it answers again."];
  const offline = anchors.filter(({ state }) => state === "offline").length;
  if (offline === anchors.length)
    return ["bad", "No anchor is connected", `${lastKnown}Start them with “crossfix anchor”.`];
  const usable = anchors.filter(({ state }) => state === "up" || state === "silent").length;
  if (!ready.can_locate && usable < Math.min(anchors.length, 2) && !anchors.some(({ state }) => state === "refused")) {
    return [
      "bad",
      "Too few anchors are up to locate anything",
      `${lastKnown}${count(usable)} of ${count(anchors.length)} can be used: see Anchors.`,
    ];
  }
  // Tags are judged as of the last word on health, or a lost server or broker would first be taken for silent tags.
  const since_s = contact_s - Math.max(site.tracking.stale_s, BROKER_NOTICED_S);
  if (
    [...tags.values()].some(({ position }) => !position.restored && position.time_s + (position.stale_s ?? 0) > since_s)
  )
    return null;

  const refused = anchors.find(({ state }) => state === "refused");
  if (refused) return ["bad", "Anchors were refused", `${isolated(refused.id)}: ${refused.problem}.`];
  const missing = offline
    ? `${count(offline)} of ${count(anchors.length)} anchors ${offline === 1 ? "is" : "are"} offline. `
    : "";
  if (!anchors.some(({ up }) => up)) {
    return [
      "warn",
      "No anchor hears anything",
      `${lastKnown}${missing}Check the receivers, and that a tag is in range.`,
    ];
  }
  if (unlocated.size)
    return ["warn", "Tags are heard, but not located", `${missing}Select one to see which anchors hear it.`];
  return ["warn", "No tag is being located", `${lastKnown}${missing}“crossfix doctor” can say why.`];
}

/** @param {Model} model */
function faultNotice({ anchors }) {
  const faulty = anchors.filter(({ fault }) => fault);
  if (!faulty.length) return null;
  const title =
    faulty.length === 1
      ? `Anchor ${isolated(faulty[0].id)} is not trusted`
      : `${count(faulty.length)} anchors are not trusted`;
  const offered = faulty.some(({ fault }) => fault.change)
    ? " A change to the site file is offered under Anchors."
    : "";
  return ["warn", title, `${capitalised(faulty[0].fault.message)}.${offered}`];
}

/** @param {Model} model */
function refusalNotice({ refusal }) {
  return refusal && ["warn", "The changed site file was refused", `The one before it runs on. ${refusal}`];
}

function historyNotice({ ready }) {
  return (
    ready.history === "failing" && ["warn", "History is not being saved", "Live positions go on. See the server’s log."]
  );
}

function planNotice(plans, floor) {
  return (
    plans.hasFailed(floor) && [
      "warn",
      "The floor plan cannot be shown",
      "Its file is missing, or is not a picture that this browser can read.",
    ]
  );
}
