// On the selected tag's card: its asset's alerts and, where the card hides the lists, any new alert or open call of another.

import { may } from "../account/me.js";
import { button, make } from "../controls.js";
import { get, query } from "../api.js";
import { link } from "../sheets/parts.js";
import { byId, capitalised, count, dotted, element, setText, timeText } from "../util.js";
import { inOrder } from "./alerts.js";
import { openRecord } from "./record.js";

const MAX_ROWS = 3;

export class CardAlerts {
  /** The tag and the bearer that the rest is for. */
  #key = null;
  /** The parameters of /alerts that choose that bearer, once they are known, and its last alerts then. */
  #parameters = null;
  /** @type {Alert[]} */
  #earlier = [];
  #opened_s = 0;
  #shown = "";
  /** @type {State} */
  #state;
  #changed;

  /** `showAlert` is given the id of an alert to show in the list. */
  constructor(state, { changed, showAlert }) {
    [this.#state, this.#changed] = [state, changed];
    byId("new-alert").addEventListener("click", () => showAlert(this.#news[0]?.id));
  }

  /** @returns {Alert[]} */
  get #news() {
    const { model, selection } = this.#state;
    if (selection.id === null) return [];
    const isNews = ({ type, time_s }) => type === "press" || time_s >= this.#opened_s;
    return model.alerts.all.filter((alert) => alert.state === "active" && alert.tag !== selection.id && isNews(alert));
  }

  show() {
    const { model, selection } = this.#state;
    const [id, { name }] = [selection.id, model.assets.of(selection.id)];
    if (this.#key !== JSON.stringify([id, name])) this.#open(id, name);
    const news = this.#news;
    byId("new-alert").hidden = !news.length;
    if (news.length)
      setText(byId("new-alert"), dotted(news[0].message, news.length > 1 && `${count(news.length - 1)} more`));

    // Under another name, an alert is of one who bore the tag before.
    const own = model.alerts.all.filter((alert) => id !== null && alert.tag === id && alert.name === name);
    const earlier = this.#earlier.filter((alert) => alert.name === name && !own.some((each) => each.id === alert.id));
    const alerts = inOrder([...own, ...earlier]).slice(0, MAX_ROWS);
    const shown = JSON.stringify([alerts, model.alerts.problem]);
    if (shown === this.#shown) return;
    this.#shown = shown;
    const all = link("All its alerts", () =>
      openRecord(model, { name: model.labelOf(id), parameters: this.#parameters ?? { tag: id } }),
    );
    const problem = make("p", { className: "outcome bad", role: "alert" }, model.alerts.problem);
    byId("detail-alerts").replaceChildren(...alerts.map((alert) => this.#rowOf(alert)));
    if (alerts.length) byId("detail-alerts").append(problem, all);
  }

  async #open(id, name) {
    const key = (this.#key = JSON.stringify([id, name]));
    [this.#earlier, this.#parameters] = [[], null];
    this.#opened_s = this.#state.model.now_s;
    if (id === null) return;
    const asset = await get(`assets/${encodeURIComponent(id)}`).catch(() => null);
    const parameters = asset?.id ? { asset: asset.id } : { tag: id };
    const page = await get(query("alerts", { ...parameters, state: "cleared", limit: MAX_ROWS })).catch(() => null);
    if (key === this.#key) [this.#earlier, this.#parameters] = [page?.alerts ?? [], parameters];
  }

  /** @param {Alert} alert */
  #rowOf({ id, state, message, name, tag, time_s }) {
    const { model } = this.#state;
    const deed = capitalised(message.slice((name ?? tag).length).replace(/^:? /, ""));
    const facts = dotted(capitalised(state), timeText(time_s, model.now_s));
    const titles = element("span", "titles", element("span", "", deed), element("span", "", facts));
    const row = element("div", "", element("i", `mark alert ${state}`), titles);
    const act = (action) => () => model.alerts.act([id], action).then(this.#changed);
    // Clearing is left to the list, or the second half of a double click would do it.
    if (state === "active" && may("operator")) row.append(button("Acknowledge", act("acknowledge")));
    return row;
  }
}
