// Searching the audit, and downloading it.

import { change } from "../admin.js";
import { query } from "../api.js";
import { attempt, fillTable } from "../sheets/parts.js";
import { capitalised, count, dotted, element, setText, timeText } from "../util.js";
import { button, make, options, showSheet, table } from "../controls.js";

const PAGE_ROWS = 100;
const TYPING_MS = 250;
const ACTIONS = ["signed_in", "signed_out", "read", "exported", "changed", "acknowledged", "cleared", "deleted"];

const actionText = (action) => capitalised(action.replace("_", " "));
const ask = (route, parameters) => change(query(route, parameters), { method: "GET" });
const readPage = async (parameters) => (await ask("audit", { ...parameters, limit: PAGE_ROWS })).json();

export async function openAudit() {
  let page = await readPage({});
  let [entries, searches, typing] = [page.entries, 0, 0];
  const search = make("input", { type: "search", placeholder: "Person, asset, tag or word", ariaLabel: "Search" });
  const actions = [["", "Any action"], ...ACTIONS.map((each) => [each, actionText(each)])];
  const action = make("select", { ariaLabel: "Action" }, ...options(actions));
  const [first, last] = ["First day", "Last day"].map((title) =>
    make("input", { type: "date", title, ariaLabel: title }),
  );
  const [[list, rows], note] = [table("Time", "Who", "Did", "What"), element("p", "note")];
  const outcome = make("p", { className: "outcome", role: "status" });

  const wanted = () => ({
    search: search.value.trim(),
    action: action.value,
    start: midnight_s(first.value, 0),
    end: midnight_s(last.value, 1),
  });
  const fill = () => {
    fillTable(rows, entries.map(cellsOf));
    more.hidden = page.next === null;
    setText(note, entries.length ? "" : "No entry matches.");
    setText(
      sheet.querySelector(".titles p"),
      `${count(entries.length)} ${page.next ? "shown" : "found"}, the newest first`,
    );
  };
  const load = (cursor) =>
    attempt(outcome, async () => {
      const own = ++searches;
      const found = await readPage({ ...wanted(), cursor });
      if (own !== searches) return;
      [page, entries] = [found, [...(cursor ? entries : []), ...found.entries]];
      fill();
    });
  const more = button("Show earlier ones", () => load(page.next));
  const download = button("Download", () => attempt(outcome, () => save(wanted())));
  const bar = element("div", "bar", element("label", "search", search), action, first, last, download, outcome);
  bar.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => load(null), TYPING_MS);
  });
  const sheet = showSheet({ id: "audit", title: "Audit", facts: "" }, bar, element("div", "scroll", list, more, note));
  fill();
}

/** The start of the day that comes some days after a date field's, in the browser's zone. */
function midnight_s(date, days) {
  if (!date) return null;
  const day = new Date(`${date}T00:00`);
  return day.setDate(day.getDate() + days) / 1000;
}

function cellsOf({ time_s, who, role, action, request, status, address, tag, name, any_tag, detail }) {
  const titles = (...texts) => element("span", "titles", ...texts.map((text) => element("bdi", "", text)));
  const failure = status >= 500 ? "Failed" : status >= 400 ? "Refused" : "";
  const what = dotted(name, tag, any_tag && "Any tag", detail && capitalised(detail));
  return [
    timeText(time_s, Date.now() / 1000),
    titles(who, dotted(role, address)),
    failure ? element("span", "outcome bad", `${failure}: ${actionText(action).toLowerCase()}`) : actionText(action),
    titles(what, request.replace("/api/v1", "")),
  ];
}

/** A plain link could not bear the admin token. */
async function save(parameters) {
  const response = await ask("audit/export", { ...parameters, format: "excel" });
  const href = URL.createObjectURL(await response.blob());
  const download = /filename="([^"]+)"/.exec(response.headers.get("Content-Disposition"))[1];
  make("a", { href, download }).click();
  URL.revokeObjectURL(href);
}
