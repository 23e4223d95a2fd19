// Offers to undo a removal. Each stays until it is taken or closed.

import { button, crossButton, make } from "../controls.js";
import { byId, element } from "../util.js";
import { attempt } from "./parts.js";

const MAX_OFFERS = 3;

const offers = make("div", { id: "undo-offers", role: "status" });

/** Nothing behind an open sheet can be pressed, so the offers go with the table of assets while that is open. */
const place = () => (byId("assets").open ? byId("assets") : document.body).append(offers);
new MutationObserver(place).observe(byId("assets"), { attributeFilter: ["open"] });

/** Show a line of text, with a button that calls `undo`. If that rejects, the offer stays and says why. */
export function offerUndo(text, undo) {
  const outcome = element("p", "outcome");
  const take = button("Undo", () => attempt(outcome, () => undo().then(() => offer.remove())));
  const close = crossButton("Dismiss", () => offer.remove());
  const offer = element("div", "card", element("div", "", element("p", "", text), outcome), take, close);
  offers.replaceChildren(...[...offers.children, offer].slice(-MAX_OFFERS));
  place();
}
