// The choice of floor, with the number of tags on each and outside.

import { isOutside } from "../floors.js";
import { byId, count, element, setText } from "../util.js";

export class FloorSwitch {
  #floors = null;
  /** @type {State} */
  #state;
  #choose;

  constructor(state, { chooseFloor, frameOutside }) {
    this.#state = state;
    this.#choose = chooseFloor;
    byId("floors").addEventListener("change", ({ target }) => chooseFloor(/** @type {PageElement} */ (target).value));
    byId("outside").addEventListener("click", frameOutside);
    addEventListener("keydown", (event) => {
      const step = { PageUp: 1, PageDown: -1 }[event.key];
      // In the lists these keys scroll.
      if (step && !event.ctrlKey && !(/** @type {PageElement} */ (event.target).closest(".scroll, dialog")))
        this.#climb(step, event);
    });
  }

  show() {
    const { model, selection } = this.#state;
    if (model.floors !== this.#floors) byId("floors").replaceChildren(...model.floors.map(optionOf).reverse());
    this.#floors = model.floors;

    const tags = Map.groupBy(model.tags.values(), ({ position }) =>
      isOutside(position) ? null : model.floorOf(position).name,
    );
    const matching = (name) => tags.get(name)?.filter(({ matches }) => matches).length ?? 0;
    for (const option of byId("floors").children) {
      const [radio, number] = [option.querySelector("input"), option.lastElementChild];
      radio.checked = radio.value === selection.floor.name;
      setText(number, count(matching(radio.value)));
    }
    setText(byId("outside").lastElementChild, count(matching(null)));
    byId("floors").hidden = model.floors.length < 2;
    byId("outside").hidden = !tags.has(null);
    byId("places").hidden = model.floors.length < 2 && !tags.has(null);
  }

  #climb(step, event) {
    const { model, selection } = this.#state;
    const next = model.floors[model.floors.indexOf(selection.floor) + step];
    if (!next) return;
    event.preventDefault();
    this.#choose(next.name);
  }
}

function optionOf({ name }) {
  const radio = Object.assign(element("input"), { type: "radio", name: "floor", value: name });
  return element("label", "place", radio, element("bdi", "", name), element("span", "number"));
}
