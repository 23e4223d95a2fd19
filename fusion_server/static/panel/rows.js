// What each list holds: {rows, note}.

import { may } from "../account/me.js";
import { Cancelled, change } from "../admin.js";
import { isOutside, placeOf } from "../floors.js";
import { zoneColour } from "../map/palette.js";
import { ago, capitalised, count, dotted, isolated, level, metres, timeText } from "../util.js";

const MAX_TAG_ROWS = 100;

/**
 * A click selects its `tag`, or brings its `points` and `floor` into view, or calls its `act`.
 * @typedef {{
 *   key: string, title: string, mark?: string, detail?: string, aside?: string, current?: boolean, nested?: boolean,
 *   tag?: string, points?: Point[], floor?: string, act?: () => unknown,
 * }} Row
 */

/** @param {State} state */
export function tags(state) {
  const { model, nearest } = state;
  const found = searchResults(model);
  // The tag that is measured from is listed only if nothing else matches the search.
  const isListed = (id) => id !== nearest.origin.id || (model.search.text && found.length === 1);
  const ids = nearest.place ? nearest.order(found.filter(isListed)) : found;
  const rows = ids.slice(0, MAX_TAG_ROWS).map((id) => (nearest.place ? distanceRow : tagRow)(state, id));
  if (ids.length > rows.length)
    return { rows, note: `And ${count(ids.length - rows.length)} more. Search to narrow the list.` };
  return { rows, note: rows.length ? "" : model.search.text ? "No tag matches." : "No tags." };
}

/**
 * The ids of the tags on the map, then of those that are only heard and, in a search, of those that are away.
 * @param {Model} model
 */
function searchResults(model) {
  const { search, tags, unlocated, assets, lastSeen } = model;
  const located = model.sortedTags.filter((tag) => tag.matches).map((tag) => tag.id);
  const others = new Set([...unlocated.keys(), ...(search.text ? [...assets.byTag.keys(), ...lastSeen.ids] : [])]);
  const ids = [...located, ...[...others].filter((id) => !tags.has(id) && search.matches(id, assets.of(id)))];
  if (!search.text) return ids;
  const isExact = (id) => search.isExactly(id) || search.isExactly(model.labelOf(id));
  return [...ids.filter(isExact), ...ids.filter((id) => !isExact(id))];
}

/**
 * @param {State} state
 * @param {string} id
 * @returns {Row}
 */
function tagRow({ model, selection }, id) {
  const tag = model.tags.get(id);
  const row = { key: `tag ${id}`, tag: id, title: model.labelOf(id), current: id === selection.id, mark: "stale" };
  const hearing = model.hearingOf(id);
  if (hearing) {
    const [{ anchor, rssi_dbm }, ...others] = hearing.heard;
    const detail = `No position · heard by ${isolated(anchor)}${others.length ? ` and ${others.length} more` : ""}`;
    return {
      ...row,
      mark: "heard",
      detail,
      aside: model.isRecent(hearing) ? level(rssi_dbm) : ago(model.ageOf(hearing)),
    };
  }
  const position = model.positionOf(id);
  if (!position) return { ...row, detail: "Not being heard" };
  const { zones, x_m, y_m, radius95_m } = position;
  const coordinates = !zones.length && !isOutside(position) && `${x_m.toFixed(1)}, ${y_m.toFixed(1)} m`;
  const detail = dotted(!tag && "Last seen", coordinates, ...placeOf(position));
  if (!tag || !model.isFresh(tag)) return { ...row, detail, aside: ago(model.ageOf(position)) };
  return {
    ...row,
    detail,
    mark: row.current ? "chosen" : isOutside(position) ? "outside" : "fresh",
    aside: `± ${metres(radius95_m)}`,
  };
}

/**
 * The distance takes the place of the radius, or of a stale tag's age, which joins the detail.
 * @param {State} state
 */
function distanceRow(state, id) {
  const [row, tag] = [tagRow(state, id), state.model.tags.get(id)];
  const position = state.model.positionOf(id);
  if (!position) return row;
  const detail = dotted(
    row.detail,
    !(tag && state.model.isFresh(tag)) && row.aside,
    state.nearest.walk_m(id) === null && "straight line",
  );
  return { ...row, detail, aside: `${tag ? "" : "was "}${state.nearest.distance_m(id).toFixed(1)} m away` };
}

/**
 * Every zone, and under the chosen one the tags that are in it.
 * @param {State} state
 */
export function zones(state) {
  const { model, selection } = state;
  const occupants = new Map(model.site.zones.map(({ name }) => [name, []]));
  for (const { id, position } of model.sortedTags) for (const name of position.zones) occupants.get(name)?.push(id);
  const rows = model.site.zones.flatMap(({ name, floor, polygon_m }, index) => {
    const [ids, expanded] = [occupants.get(name), name === selection.zone];
    const aside = ids.length ? `${count(ids.length)} ${ids.length === 1 ? "tag" : "tags"}` : "Empty";
    const detail = dotted(floor, expanded && ids.length > MAX_TAG_ROWS && `The first ${MAX_TAG_ROWS} are listed`);
    const row = {
      key: `zone ${name}`,
      zone: name,
      mark: `zone ${zoneColour(index)}`,
      title: name,
      detail,
      aside,
      expanded,
    };
    const listed = expanded ? ids.slice(0, MAX_TAG_ROWS) : [];
    return [{ ...row, points: polygon_m, floor }, ...listed.map((id) => ({ ...tagRow(state, id), nested: true }))];
  });
  return { rows, note: rows.length ? "" : "This site has no zones. Add them to the site file as [[zones]]." };
}

/** @param {State} state */
export function anchors({ model, learning }) {
  learning.follow();
  const rows = model.anchors.flatMap(
    /** @returns {Row | Row[]} */ ({
      id,
      state,
      problem,
      fault,
      release,
      behind,
      reports_hz,
      bearing_residual_deg,
      position_m,
      floor,
    }) => {
      const row = { key: `anchor ${id}`, title: id, points: [position_m], floor };
      if (model.link !== "live") return { ...row, mark: "anchor", aside: "unknown" };
      const residual = bearing_residual_deg === null ? "" : ` · bearings off by ${bearing_residual_deg.toFixed(1)}°`;
      const detail = problem ? capitalised(problem) : `${count(Math.round(reports_hz))} reports/s${residual}`;
      const upgrade = behind ? `behind the server, on ${release ? `release ${release}` : "an older release"}` : "";
      const shown = {
        ...row,
        mark: `anchor ${fault ? "refused" : state}`,
        detail: dotted(floor, detail, upgrade, learning.describe(id)),
        aside: behind && state === "up" ? "behind" : state,
      };
      return fault?.change && may("installer") ? [shown, offerRow(id, fault)] : shown;
    },
  );
  return { rows: learning.known?.enabled ? [learningRow(learning), ...rows] : rows, note: "" };
}

/**
 * @param {State["learning"]} learning
 * @returns {Row}
 */
function learningRow(learning) {
  const { accuracy_m } = learning.known;
  const aside = accuracy_m === null ? "" : `error ${metres(accuracy_m)}`;
  return {
    key: "learning",
    mark: "none",
    title: "What the site has learned",
    detail: learning.summary,
    aside,
    act: () => learning.open(),
  };
}

/** By anchor id, why the server did not take its change. */
const refusals = new Map();

/**
 * The change to the site file that would put a faulty anchor right.
 * @param {string} id
 * @param {Fault} fault
 * @returns {Row}
 */
function offerRow(id, fault) {
  const keys = Object.entries(fault.change[id]).map(([key, value]) => `${key} = ${JSON.stringify(value)}`);
  const act = () =>
    change(`anchors/${encodeURIComponent(id)}/accept`, { method: "POST" }).then(
      () => refusals.delete(id),
      (error) => error instanceof Cancelled || refusals.set(id, error.message),
    );
  const title = fault.kind === "swapped" ? "Swap them in the site file" : "Accept the new pose";
  return { key: `offer ${id}`, mark: "none", nested: true, title, detail: refusals.get(id) ?? keys.join(", "), act };
}

/** @param {State} state */
export function events({ model }) {
  const rows = model.events.listed.map(({ id, type, tag, name, zone, time_s }) => {
    const detail = type === "lost" ? "Lost" : `${type === "enter" ? "Entered" : "Left"} ${isolated(zone)}`;
    return { key: id, tag, mark: type, title: name ?? tag, detail, aside: timeText(time_s, model.now_s) };
  });
  return {
    rows,
    waiting: model.events.waiting,
    note: rows.length ? "" : "No tag has entered a zone, left one or been lost.",
  };
}
