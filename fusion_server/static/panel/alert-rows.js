// The list of alerts, with what can be done under the chosen one, and the count on its tab.

import { may } from "../account/me.js";
import { courseOf, whereText } from "../alerts/wording.js";
import { byId, capitalised, count, dotted, setText, timeText } from "../util.js";

const MAX_ROWS = 200;
/** Of the anchors that failed together, the line names this many. */
const MAX_NAMED = 4;

/** @param {State} state */
export function alerts({ model }) {
  const { lines, chosen, waiting } = model.alerts;
  const rows = lines.slice(0, MAX_ROWS).flatMap((line) => {
    const [first] = line;
    const anchors = line.slice(0, MAX_NAMED).map(({ anchor }) => anchor);
    const row = {
      key: `alert ${first.id}`,
      mark: `alert ${first.state}`,
      title: line.length > 1 ? `${count(line.length)} anchors are ${first.cause}` : first.message,
      detail: dotted(
        capitalised(first.state),
        ...(line.length > 1
          ? [anchors.join(", ") + (line.length > MAX_NAMED ? ", …" : "")]
          : [first.rule, whereText(first)]),
      ),
      aside: timeText(first.time_s, model.now_s),
      expanded: line.some(({ id }) => id === chosen),
      act: () => model.alerts.choose(row.expanded ? null : first.id),
    };
    return row.expanded ? [row, ...actionRows(model, line)] : [row];
  });
  if (lines.length > MAX_ROWS) return { rows, waiting, note: `And ${count(lines.length - MAX_ROWS)} more.` };
  return { rows, waiting, note: rows.length ? "" : "No alerts. Rules say what raises one." };
}

/**
 * @param {Model} model
 * @param {Alert[]} line
 */
function actionRows(model, line) {
  const [{ id, state, type, tag, zone, x_m, y_m, floor, ended_s }] = line;
  const act = (action) => () =>
    model.alerts.act(
      line.map((alert) => alert.id),
      action,
    );
  const outline = model.site.zones.find(({ name }) => name === zone);
  const points = line.filter((alert) => alert.floor === floor).map((alert) => [alert.x_m, alert.y_m]);
  const point = x_m !== null && { points, floor };
  const place = tag !== null ? { tag } : point || (outline && { points: outline.polygon_m, floor: outline.floor });
  const { problem } = model.alerts;
  const rows = [
    place && { title: "Show on the map", ...place },
    state === "active" && may("operator") && { title: "Acknowledge", act: act("acknowledge") },
    // Acknowledging leaves a row in its place, or the second half of a double click would clear the alert.
    ...courseOf(line[0], model.now_s).map(([title, aside]) => ({ title, aside, act: () => {} })),
    type === "expiry" &&
      ended_s === null &&
      may("admin") && { title: "Delete the old history now", act: () => model.alerts.expire() },
    state !== "cleared" && may("operator") && { title: "Clear", detail: problem, act: act("clear") },
    tag !== null && point && { title: "Show where it happened", points: [[x_m, y_m]], floor },
  ];
  return rows.filter(Boolean).map((row) => ({ ...row, key: `${row.title} ${id}`, mark: "none", nested: true }));
}

/**
 * The tab counts the lines of open alerts, in red while any is not acknowledged.
 * @param {State} state
 */
export function showAlertCount({ model }) {
  const { open, anyActive } = model.alerts.counts;
  const badge = byId("alert-count");
  badge.hidden = !open;
  badge.className = anyActive ? "active" : "";
  setText(badge, open > 99 ? "99+" : String(open));
}
