// The sheet in which all alerts can be searched, a page at a time.

import { button, make, options, showSheet, table } from "../controls.js";
import { download, query } from "../api.js";
import { attempt, fillTable } from "../sheets/parts.js";
import { capitalised, count, dotted, element, isolated, setText, timeText } from "../util.js";
import { courseOf, whereText } from "./wording.js";

const PAGE_ROWS = 50;
const SEARCH_DELAY_MS = 250;
const STATES = { all: "All alerts", open: "Open", cleared: "Cleared" };

/**
 * `of` narrows it to one asset: {name, parameters}.
 * @param {Model} model
 */
export function openRecord(model, of = { name: null, parameters: {} }) {
  const search = make("input", { type: "search", placeholder: "Name, rule, place or person", ariaLabel: "Search" });
  const state = make("select", { ariaLabel: "State" }, ...options(Object.entries(STATES)));
  const day = make("input", { type: "date", ariaLabel: "Last day", title: "Up to this day" });
  const [outcome, note] = [make("p", { className: "outcome", role: "status" }), element("p", "note")];
  const [grid, body] = table("Raised", "Alert", "Where", "What followed");
  const more = button("Older", () => load(next));
  let [found, next, asked, timer] = [[], null, 0, 0];

  function load(before = null) {
    const number = ++asked;
    const end = day.value && new Date(`${day.value}T24:00`).toISOString();
    const parameters = { ...of.parameters, search: search.value.trim(), state: state.value, end, before };
    return attempt(outcome, async () => {
      const page = await download(query("alerts", { ...parameters, limit: PAGE_ROWS }));
      if (number !== asked) return;
      [found, next] = [before === null ? page.alerts : [...found, ...page.alerts], page.next];
      fillTable(body, found.map(cellsOf));
      more.hidden = next === null;
      setText(note, !found.length ? "No alert matches." : next === null ? `${count(found.length)} in all.` : "");
    });
  }

  /** @param {Alert} alert */
  function cellsOf(alert) {
    const what = element("span", "titles", element("bdi", "", alert.message), element("bdi", "", alert.rule));
    const course = courseOf(alert, model.now_s).map(([text, time]) =>
      element("p", "", element("bdi", "", text), " ", element("time", "", time)),
    );
    const followed = course.length ? element("div", "", ...course) : capitalised(alert.state);
    return [timeText(alert.time_s, model.now_s), what, whereText(alert), followed];
  }

  search.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(load, SEARCH_DELAY_MS);
  });
  for (const control of [state, day]) control.addEventListener("change", () => load());
  more.hidden = grid.hidden = true;
  showSheet(
    { id: "alert-record", title: "Alerts", facts: dotted(of.name && isolated(of.name), "Newest first") },
    element("div", "bar", element("label", "search", search), state, day, outcome),
    element("div", "scroll", grid, note, more),
  );
  load();
}
