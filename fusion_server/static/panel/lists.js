// The search box, the tabs and the list under them.

import { byId, dotted, element, isolated, setText } from "../util.js";
import { alerts } from "./alert-rows.js";
import { anchors, events, tags, zones } from "./rows.js";

/** By tab, what makes its rows. */
const CONTENTS = { tags, zones, anchors, events, alerts };

export class Lists {
  #tab = "tags";
  /** By key. Buttons outlive a refresh, so that the focus and a click under way do too. */
  #buttons = new Map();
  /** @type {State} */
  #state;
  #actions;

  constructor(state, actions) {
    this.#state = state;
    this.#actions = actions;
    const search = byId("search");
    search.addEventListener("input", () => {
      state.model.searchFor(search.value);
      state.nearest.hold(false);
      this.open("tags");
      actions.changed();
      this.#lookUpSearch();
    });
    for (const tab of byId("tabs").querySelectorAll("button"))
      tab.addEventListener("click", () => this.open(tab.value));
    // New events, alerts and distances would push the rows away from under the pointer.
    for (const [type, still] of Object.entries({ pointerenter: true, pointerleave: false })) {
      byId("list").addEventListener(type, () => {
        state.model.events.hold(still);
        state.model.alerts.hold(still);
        state.nearest.hold(still);
        this.show();
      });
    }
    for (const type of ["pointermove", "pointerdown"])
      byId("list").addEventListener(type, () => state.nearest.hold(true));
    byId("browse").addEventListener("keydown", (event) => {
      const stops = [search, ...byId("list").querySelectorAll("button")];
      const index = stops.indexOf(/** @type {PageElement} */ (event.target));
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (event.key === "Enter" && index === 0)
        this.#lookUpSearch().then(() => byId("list").querySelector("button")?.click());
      if (step && index >= 0) {
        event.preventDefault();
        stops[index + step]?.focus();
      }
    });
  }

  focus() {
    /** @type {PageElement} */ (byId("list").querySelector("[tabindex='0']"))?.focus({ preventScroll: true });
  }

  clearSearch() {
    this.#state.model.searchFor((byId("search").value = ""));
  }

  show() {
    if (!this.#state.model.site) return;
    const list = byId("list");
    const { rows, note, waiting } = CONTENTS[this.#tab](this.#state);
    const buttons = new Map(rows.map(({ key }) => [key, this.#buttons.get(key) ?? this.#newButton()]));
    const focused = document.activeElement;
    const focusedAt = [...list.children].indexOf(focused);
    for (const [key, button] of this.#buttons) if (!buttons.has(key)) button.remove();
    this.#buttons = buttons;
    let place = list.firstChild;
    for (const button of buttons.values()) {
      if (button === place) place = place.nextSibling;
      else list.insertBefore(button, place);
    }
    // A button loses the focus when it is moved. When it is removed, the one that takes its place gets it.
    if (focusedAt >= 0) {
      const heir = focused.isConnected ? focused : (list.children[focusedAt] ?? list.lastChild ?? byId("search"));
      /** @type {PageElement} */ (heir).focus({ preventScroll: true });
    }
    // The list is one stop for the Tab key; the arrow keys move within it.
    const stop =
      rows.find(({ key }) => buttons.get(key) === document.activeElement) ?? rows.find((row) => row.current) ?? rows[0];
    for (const row of rows) fill(buttons.get(row.key), row, row === stop);
    setText(byId("list-note"), note);
    byId("list-waiting").hidden = !waiting;
    byId("near").ariaPressed = String(this.#state.nearest.active);
    setText(byId("near-note"), nearNote(this.#state));
  }

  open(name) {
    this.#tab = name;
    for (const tab of byId("tabs").querySelectorAll("button")) tab.ariaPressed = String(tab.value === name);
    byId("list").parentElement.scrollTop = 0;
    this.show();
  }

  /** What was typed may be the id of a tag that is gone, which only the server knows. */
  async #lookUpSearch() {
    const { search, tags, lastSeen } = this.#state.model;
    if (search.text && !tags.has(search.text)) await lastSeen.lookUp(search.text);
    this.show();
  }

  #newButton() {
    const titles = element("span", "titles", element("span"), element("span"));
    const button = element("button", "row", element("i"), titles, element("span"));
    button.addEventListener("click", async () => {
      const { tag, zone, points, floor, act } = button.row;
      const { selection } = this.#state;
      if (zone) selection.zone = zone === selection.zone ? null : zone;
      if (act) {
        await act();
        this.#actions.changed();
      } else if (points) this.#actions.goTo(points, floor);
      else this.#actions.select(tag);
    });
    return button;
  }
}

/** @param {State} state */
function nearNote({ model, nearest: { picking, origin } }) {
  if (origin === null) return picking ? "Choose a place or a tag on the map" : "";
  if (origin.id !== undefined) return `Nearest to ${isolated(model.labelOf(origin.id))}`;
  return dotted(`Nearest to ${origin.x_m.toFixed(1)}, ${origin.y_m.toFixed(1)} m`, origin.floor);
}

function fill(button, row, isStop) {
  const [mark, titles, aside] = button.children;
  button.row = row;
  button.tabIndex = isStop ? 0 : -1;
  button.ariaCurrent = Boolean(row.current);
  button.ariaExpanded = row.expanded ?? null;
  button.classList.toggle("nested", Boolean(row.nested));
  mark.className = `mark ${row.mark}`;
  setText(titles.firstChild, row.title);
  setText(titles.lastChild, row.detail ?? "");
  setText(aside, row.aside ?? "");
}
