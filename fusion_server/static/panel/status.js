// The header and the headline figures.

import { byId, count, metres, setText } from "../util.js";
import { showNotices } from "./notices.js";

const LINKS = { connecting: "Connecting", live: "Live", lost: "Offline", replay: "Replay" };

/** @param {State} state */
export function showStatus(state) {
  const { model, replay } = state;
  const link = model.link === "live" && replay.id !== null ? "replay" : model.link;
  byId("status").className = `pill ${link}`;
  setText(byId("status"), LINKS[link]);

  showNotices(state);
  if (!model.site) return;

  const { name, area, engine } = model.site;
  const [width_m, depth_m] = [0, 1].map((axis) => Number((area.max_m[axis] - area.min_m[axis]).toFixed(1)));
  document.title = `${name} · Crossfix`;
  setText(byId("site-name"), name);
  setText(byId("site-facts"), `${width_m} × ${depth_m} m · ${engine} engine`);

  const live = model.link === "live";
  const now_s = model.now_s;
  const heard = [...model.tags.values()].filter((tag) => model.isFresh(tag, now_s)).length;
  const up = model.anchors.filter((anchor) => anchor.up).length;
  const error_m = model.meanError_m;
  setText(byId("tag-count"), live ? count(heard) : "–");
  setText(byId("anchor-count"), live ? `${up} of ${model.anchors.length}` : "–");
  byId("anchor-count").classList.toggle("short", live && up < model.anchors.length);
  byId("error").hidden = error_m === null;
  setText(byId("mean-error"), live && error_m !== null ? metres(error_m) : "–");
}
