// The header, the headline figures, and the notice that says why the map is not as it should be.

import { byId, count, metres, setText } from "../util.js";

const LINKS = { connecting: "Connecting", live: "Live", lost: "Offline", replay: "Replay" };

export function showStatus({ model, selection, replay }) {
  const link = model.link === "live" && replay.id !== null ? "replay" : model.link;
  byId("status").className = `pill ${link}`;
  setText(byId("status"), LINKS[link]);

  const now_s = model.now_s;
  const heard = [...model.tags.values()].filter((tag) => model.isFresh(tag, now_s)).length;
  showNotice(replay.id === null ? noticeOf(model, heard) : null);
  if (!model.site) return;

  const { name, area, engine } = model.site;
  const [width_m, depth_m] = [0, 1].map((axis) => Number((area.max_m[axis] - area.min_m[axis]).toFixed(1)));
  document.title = `${name} · Crossfix`;
  setText(byId("site-name"), name);
  setText(byId("site-facts"), `${width_m} × ${depth_m} m · ${engine} engine`);

  const live = model.link === "live";
  const up = model.anchors.filter((anchor) => anchor.up).length;
  const error_m = model.meanError_m;
  setText(byId("tag-count"), live ? count(heard) : "–");
  setText(byId("anchor-count"), live ? `${up} of ${model.anchors.length}` : "–");
  byId("anchor-count").classList.toggle("short", live && up < model.anchors.length);
  byId("error").hidden = byId("legend-truth").hidden = error_m === null;
  setText(byId("mean-error"), live && error_m !== null ? metres(error_m) : "–");

  const evidence = replay.id === null ? selection.evidence : null;
  byId("legend").hidden = false;
  byId("legend-bearing").hidden = !evidence?.bearings.some(({ direction }) => direction);
  byId("legend-range").hidden = !evidence?.bearings.some(({ range_m }) => range_m !== null);
  byId("legend-likelihood").hidden = !evidence?.likelihood;
}

/** Return [tone, title, advice] for the gravest thing that is wrong, or null. */
function noticeOf({ link, site, ready, anchors, tags }, heard) {
  if (link === "connecting") return null;
  if (link === "lost") {
    const shown = tags.size ? "These are the last known positions. " : "";
    return ["bad", site ? "Connection lost" : "The server cannot be reached", `${shown}Trying again…`];
  }
  if (!ready.broker) return ["bad", "The server has lost its MQTT broker", "No positions can arrive until it is back."];
  if (!heard) {
    const refused = anchors.find(({ state }) => state === "refused");
    if (refused) return ["bad", "Anchors were refused", `${refused.id}: ${refused.problem}.`];
    if (anchors.every(({ state }) => state === "offline")) {
      return ["warn", "No anchor is connected", "Start them with “crossfix anchor”."];
    }
    if (tags.size) return ["warn", "No tag is being heard", "These are the last known positions."];
    return ["", "No tags yet", "They appear once the anchors locate them."];
  }
  if (ready.history === "failing") return ["warn", "History is not being saved", "Live positions go on. See the server’s log."];
  return null;
}

function showNotice(notice) {
  const box = byId("notice");
  box.hidden = !notice;
  if (!notice) return;
  const [tone, ...texts] = notice;
  box.className = `card ${tone}`;
  texts.forEach((text, index) => setText(box.children[index], text));
}
