// The search box, the tabs and the list under them.

import { byId, element, setText } from "../util.js";
import * as contents from "./rows.js";

export class Lists {
  #tab = "tags";
  /** By key. Buttons outlive a refresh, so that the focus and a click under way do too. */
  #buttons = new Map();
  #state;
  #actions;

  constructor(state, actions) {
    this.#state = state;
    this.#actions = actions;
    const search = byId("search");
    search.addEventListener("input", () => {
      state.model.search(search.value);
      this.#open("tags");
      actions.searched();
    });
    for (const tab of byId("tabs").children) tab.addEventListener("click", () => this.#open(tab.value));
    byId("browse").addEventListener("keydown", (event) => {
      const stops = [search, ...byId("list").children];
      const index = stops.indexOf(event.target);
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (event.key === "Enter" && index === 0) stops[1]?.click();
      if (step && index >= 0) {
        event.preventDefault();
        stops[index + step]?.focus();
      }
    });
  }

  focus() {
    byId("list").querySelector("[tabindex='0']")?.focus({ preventScroll: true });
  }

  show() {
    if (!this.#state.model.site) return;
    const list = byId("list");
    const { rows, note } = contents[this.#tab](this.#state);
    const buttons = new Map(rows.map(({ key }) => [key, this.#buttons.get(key) ?? this.#newButton()]));
    for (const [key, button] of this.#buttons) if (!buttons.has(key)) button.remove();
    this.#buttons = buttons;
    // The list is one stop for the Tab key; the arrow keys move within it.
    const stop = rows.find(({ key }) => buttons.get(key) === document.activeElement) ?? rows.find((row) => row.current) ?? rows[0];
    let place = list.firstChild;
    for (const row of rows) {
      const button = buttons.get(row.key);
      if (button === place) place = place.nextSibling;
      else list.insertBefore(button, place);
      fill(button, row, row === stop);
    }
    setText(byId("list-note"), note);
  }

  #open(name) {
    this.#tab = name;
    for (const tab of byId("tabs").children) tab.ariaPressed = tab.value === name;
    byId("list").parentElement.scrollTop = 0;
    this.show();
  }

  #newButton() {
    const titles = element("span", "titles", element("span"), element("span"));
    const button = element("button", "row", element("i"), titles, element("span"));
    button.addEventListener("click", () => {
      const { tag, points } = button.row;
      if (points) this.#actions.frame(points);
      else this.#actions.select(tag);
    });
    return button;
  }
}

function fill(button, row, isStop) {
  const [mark, titles, aside] = button.children;
  button.row = row;
  button.tabIndex = isStop ? 0 : -1;
  button.ariaCurrent = Boolean(row.current);
  mark.className = `mark ${row.mark}`;
  setText(titles.firstChild, row.title);
  setText(titles.lastChild, row.detail ?? "");
  setText(aside, row.aside ?? "");
}
