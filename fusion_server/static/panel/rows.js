// What each list holds: {rows, note}. A row is {key, mark, title, detail, aside}, with a `tag` to select or
// `points` to bring into view.

import { zoneColour } from "../map/palette.js";
import { ago, count, metres, timeText } from "../util.js";

const MAX_TAG_ROWS = 100;

export function tags({ model, selection }) {
  const { query } = model;
  const present = model.sortedTags.filter((tag) => tag.matches).map((tag) => tag.id);
  // A search also finds named tags that are away, since they have a history.
  const away = query ? [...model.names.keys()].filter((id) => !model.tags.has(id) && model.matches(id)) : [];
  const ids = [...present, ...away];
  const rows = ids.slice(0, MAX_TAG_ROWS).map((id) => {
    const tag = model.tags.get(id);
    const row = { key: id, tag: id, title: model.labelOf(id), current: id === selection.id, mark: "stale" };
    if (!tag) return { ...row, detail: "Not being heard" };
    const { zones, x_m, y_m, radius95_m } = tag.position;
    const detail = zones.join(", ") || `${x_m.toFixed(1)}, ${y_m.toFixed(1)} m`;
    if (!model.isFresh(tag)) return { ...row, detail, aside: ago(model.ageOf(tag)) };
    return { ...row, detail, mark: row.current ? "chosen" : "fresh", aside: `± ${metres(radius95_m)}` };
  });
  if (ids.length > rows.length) return { rows, note: `And ${count(ids.length - rows.length)} more. Search to narrow the list.` };
  if (rows.length || !query) return { rows, note: rows.length ? "" : "No tags." };
  if (model.site.history) rows.push({ key: query, tag: query, mark: "stale", title: query, detail: "Look for this id in the history" });
  return { rows, note: "No tag on the map matches." };
}

export function zones({ model }) {
  const occupancy = new Map();
  for (const { position } of model.tags.values()) {
    for (const name of position.zones) occupancy.set(name, (occupancy.get(name) ?? 0) + 1);
  }
  const rows = model.site.zones.map(({ name, polygon_m }, index) => {
    const inside = occupancy.get(name) ?? 0;
    const aside = inside ? `${count(inside)} ${inside === 1 ? "tag" : "tags"}` : "Empty";
    return { key: name, mark: `zone ${zoneColour(index)}`, title: name, aside, points: polygon_m };
  });
  return { rows, note: rows.length ? "" : "This site has no zones. Add them to the site file as [[zones]]." };
}

export function anchors({ model }) {
  const rows = model.anchors.map(({ id, state, problem, reports_hz, bearing_residual_deg, position_m }) => {
    const row = { key: id, title: id, points: [position_m] };
    if (model.link !== "live") return { ...row, mark: "anchor", aside: "unknown" };
    const residual = bearing_residual_deg === null ? "" : ` · bearings off by ${bearing_residual_deg.toFixed(1)}°`;
    const detail = problem ? problem[0].toUpperCase() + problem.slice(1) : `${count(Math.round(reports_hz))} reports/s${residual}`;
    return { ...row, mark: `anchor ${state}`, detail, aside: state };
  });
  return { rows, note: "" };
}

export function events({ model }) {
  const rows = model.events.map(({ id, type, tag, zone, time_s }) => {
    const detail = { enter: `Entered ${zone}`, exit: `Left ${zone}`, lost: "Lost" }[type];
    return { key: id, tag, mark: type, title: model.labelOf(tag), detail, aside: timeText(time_s, model.now_s) };
  });
  return { rows, note: rows.length ? "" : "No tag has entered a zone, left one or been lost since this page was opened." };
}
