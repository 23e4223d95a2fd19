// What the sheets that open over the page share.

import { Cancelled } from "../admin.js";
import { button } from "../controls.js";
import { capitalised, count, element, setText } from "../util.js";

export const MAX_TABLE_ROWS = 200;

for (const cross of document.querySelectorAll(".sheet .close"))
  cross.addEventListener("click", () => cross.closest("dialog").close());

/** Fill a table's body. A cell is a text or an element. */
export function fillTable(body, rows) {
  const cellOf = (content) => element("td", "", typeof content === "string" ? element("bdi", "", content) : content);
  body.replaceChildren(...rows.map((cells) => element("tr", "", ...cells.map(cellOf))));
  body.parentElement.hidden = !rows.length;
}

export const moreText = (total, advice) =>
  total > MAX_TABLE_ROWS ? `And ${count(total - MAX_TABLE_ROWS)} more. ${advice}` : "";

export const link = (text, act) => button(element("bdi", "", text), act, "link");

/** A time or a length of time for a narrow cell. A line may break only between a date and the time of day. */
export function unbroken(text) {
  const parts = text.split(/ (?=\d\d[:.]\d\d[:.]\d\d$)/).map((part) => element("span", "unbroken", part));
  return element("bdi", "", ...parts.flatMap((part) => [" ", part]).slice(1));
}

export function chips(texts) {
  return texts.map((text) => element("bdi", "chip", text));
}

/** Make a change, and show in `outcome` the text that it resolves to, or why it failed. */
export async function attempt(outcome, change) {
  try {
    outcome.className = "outcome";
    setText(outcome, "");
    setText(outcome, (await change()) ?? "");
  } catch (error) {
    outcome.classList.toggle("bad", !(error instanceof Cancelled));
    setText(outcome, capitalised(error.message));
  }
}
