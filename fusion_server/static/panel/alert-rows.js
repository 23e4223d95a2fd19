// The list of alerts, with what can be done under the chosen one, and the count on its tab.

import { may } from "../account/me.js";
import { byId, capitalised, count, dotted, setText, timeText } from "../util.js";

const MAX_ROWS = 200;

/** @param {State} state */
export function alerts({ model }) {
  const { listed, chosen, waiting } = model.alerts;
  const rows = listed.slice(0, MAX_ROWS).flatMap((alert) => {
    const { id, state, message, rule, floor, time_s } = alert;
    const row = {
      key: `alert ${id}`,
      mark: `alert ${state}`,
      title: message,
      detail: dotted(capitalised(state), rule, floor),
      aside: timeText(time_s, model.now_s),
      expanded: id === chosen,
      act: () => model.alerts.choose(id),
    };
    return row.expanded ? [row, ...actionRows(model, alert)] : [row];
  });
  if (listed.length > MAX_ROWS) return { rows, waiting, note: `And ${count(listed.length - MAX_ROWS)} more.` };
  return { rows, waiting, note: rows.length ? "" : "No alerts. Add rules to the site file as [[alerts]]." };
}

/**
 * @param {Model} model
 * @param {Alert} alert
 */
function actionRows(model, { id, state, type, tag, zone, x_m, y_m, floor, acknowledged_s, ended_s }) {
  const outline = model.site.zones.find(({ name }) => name === zone);
  const point = x_m !== null && { points: [[x_m, y_m]], floor };
  const place = tag !== null ? { tag } : point || (outline && { points: outline.polygon_m, floor: outline.floor });
  const rows = [
    place && { title: "Show on the map", ...place },
    state === "active" && may("operator") && { title: "Acknowledge", act: () => model.alerts.act(id, "acknowledge") },
    // It keeps its row, or the second half of a double click would clear the alert.
    state === "acknowledged" && { title: "Acknowledged", aside: timeText(acknowledged_s, model.now_s), act: () => {} },
    type === "expiry" &&
      ended_s === null &&
      may("admin") && { title: "Delete the old history now", act: () => model.alerts.expire() },
    state !== "cleared" &&
      may("operator") && { title: "Clear", detail: model.alerts.problem, act: () => model.alerts.act(id, "clear") },
  ];
  return rows.filter(Boolean).map((row) => ({ ...row, key: `${row.title} ${id}`, mark: "none", nested: true }));
}

/**
 * The tab counts the open alerts, in red while any is not acknowledged.
 * @param {State} state
 */
export function showAlertCount({ model }) {
  const active = model.alerts.count("active");
  const open = active + model.alerts.count("acknowledged");
  const badge = byId("alert-count");
  badge.hidden = !open;
  badge.className = active ? "active" : "";
  setText(badge, open > 99 ? "99+" : String(open));
}
