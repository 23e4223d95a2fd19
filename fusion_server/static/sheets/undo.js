// Offers to undo a removal. Each stays until it is taken or closed.

import { byId, element } from "../util.js";
import { attempt } from "./parts.js";

const MAX_OFFERS = 3;

const offers = Object.assign(element("div"), { id: "undo-offers", role: "status" });

/** Nothing behind an open sheet can be pressed, so the offers go with the table of assets while that is open. */
const place = () => (byId("assets").open ? byId("assets") : document.body).append(offers);
new MutationObserver(place).observe(byId("assets"), { attributeFilter: ["open"] });

/** Show a line of text, with a button that calls `undo`. If that rejects, the offer stays and says why. */
export function offerUndo(text, undo) {
  const outcome = element("p", "outcome");
  const take = Object.assign(element("button", "button", "Undo"), {
    onclick: () => attempt(outcome, () => undo().then(() => offer.remove())),
  });
  const close = Object.assign(element("button", "icon", byId("deselect").firstElementChild.cloneNode(true)), {
    ariaLabel: "Dismiss",
    onclick: () => offer.remove(),
  });
  const offer = element("div", "card", element("div", "", element("p", "", text), outcome), take, close);
  offers.replaceChildren(...[...offers.children, offer].slice(-MAX_OFFERS));
  place();
}
