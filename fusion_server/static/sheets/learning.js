// What the site has learned from its traffic: each anchor's correction, and the estimated error over time.

import { change } from "../admin.js";
import { download, query } from "../api.js";
import { drawing } from "../controls.js";
import { byId, count, dotted, element, metres, monotonic_s, setText, signed, timeText } from "../util.js";
import { attempt, fillTable } from "./parts.js";

const POLL_S = 5;

/** @typedef {{shift_m: number[], turn_deg: number[], range_bias_m: number}} Correction */
/** @typedef {{id: string, correction: Correction?, deviation: Correction?, gain_db: number?}} AnchorLearning */
/** @typedef {{time_s: number, accuracy_m: number}} Accuracy */

const gainText = ({ gain_db }) => (gain_db === null ? "" : `${signed(gain_db, 1)}\u00a0dB`);
const size = (parts) => Math.hypot(...parts);

/** What a correction may change: its unit, and its amount in that unit. Of a deviation, they give how sure that is. */
const AMOUNTS = {
  moved: { unit: " cm", digits: 0, of: ({ shift_m }) => 100 * size(shift_m) },
  turned: { unit: "°", digits: 1, of: ({ turn_deg }) => turn_deg[2], hasSign: true },
  tilted: { unit: "°", digits: 1, of: ({ turn_deg }) => size(turn_deg.slice(0, 2)) },
  ranges: { unit: " cm", digits: 0, of: ({ range_bias_m }) => 100 * range_bias_m, hasSign: true },
};

/**
 * Such as "+4.1 ± 0.3°", or "" for what the anchor's measurements do not depend on.
 * @param {AnchorLearning} anchor
 */
function amountText({ correction, deviation }, { unit, digits, of, hasSign = false }) {
  const [amount, doubt] = [correction, deviation].map((each) => (each ? of(each) : 0));
  const parts = [
    amount && (hasSign ? signed(amount, digits) : amount.toFixed(digits)),
    doubt && `± ${doubt.toFixed(digits)}`,
  ];
  return amount || doubt
    ? parts.filter(Boolean).join("\u00a0").replace("± ", "±\u00a0") + unit.replace(" ", "\u00a0")
    : "";
}

export class Learning {
  /**
   * The server's last answer.
   * @type {{
   *   enabled: boolean, stored: boolean, places: number, accuracy_m: number?, accuracies: Accuracy[],
   *   range_bias_m: number, range_scale: number, anchors: AnchorLearning[],
   * }?}
   */
  known = null;
  /** @type {Map<string, AnchorLearning>} */
  #anchors = new Map();
  #due_s = 0;
  /** The revision that the last write made, while it can be undone here. */
  #written = null;
  /** @type {Model} */
  #model;

  constructor(model) {
    this.#model = model;
    const onClick = (id, act) =>
      byId(id).addEventListener("click", () => attempt(byId("learning-outcome"), act).then(() => this.#load()));
    onClick("write-learning", async () => {
      this.#written = (await (await change("learning/write")).json()).revision;
      return "The site file has the corrections now. Learning goes on from there.";
    });
    onClick("undo-learning", async () => {
      await change(query("rollout/undo", { revision: this.#written }));
      this.#written = null;
      return "The site file is as it was. Its corrections are learned again.";
    });
    onClick("reset-learning", async () => {
      if (!confirm("Forget all that the site has learned? The site file stays as it is.")) return "";
      await change("learning", { method: "DELETE" });
      return "The site learns anew.";
    });
  }

  open() {
    setText(byId("learning-outcome"), "");
    this.#show();
    byId("learning").showModal();
  }

  /** Call it while anything of this is on the screen. */
  follow() {
    byId("undo-learning").hidden = this.#written !== this.#model.site.revision;
    if (monotonic_s() >= this.#due_s) this.#load();
  }

  /** An anchor's correction in a line, if it has one. */
  describe(id) {
    const anchor = this.#anchors.get(id);
    if (!anchor?.correction) return anchor && gainText(anchor) && `gain ${gainText(anchor)}`;
    const parts = Object.entries(AMOUNTS).filter(([, { of }]) => of(anchor.correction));
    return parts.map(([name, amount]) => `${name} ${amountText(anchor, amount)}`).join(", ");
  }

  /** How far learning has come, in a line. */
  get summary() {
    const { places, anchors } = this.known;
    const corrected = anchors.filter(({ correction, gain_db }) => correction || gain_db !== null).length;
    if (!places && !corrected) return "Waiting for tags that several anchors hear";
    const verdict = corrected
      ? `${count(corrected)} of ${count(anchors.length)} anchors corrected`
      : "no anchor corrected";
    return dotted(places > 0 && `From ${count(places)} ${places === 1 ? "place" : "places"}`, verdict);
  }

  async #load() {
    this.#due_s = monotonic_s() + POLL_S;
    const known = await download("learning").catch(() => null); // The page's status tells of a server that is lost.
    if (!known) return;
    this.known = known;
    this.#anchors = new Map(known.anchors.map((anchor) => [anchor.id, anchor]));
    if (byId("learning").open) this.#show();
  }

  #show() {
    const { stored, accuracies, range_bias_m, range_scale, anchors } = this.known;
    setText(byId("learning-facts"), this.summary);
    byId("learning-chart").replaceChildren(...(accuracies.length ? [chart(accuracies, this.#model.now_s)] : []));
    const isRanging = anchors.some((anchor) => amountText(anchor, AMOUNTS.ranges));
    byId("learning").classList.toggle("ranging", isRanging);
    byId("learning").classList.toggle("gains", anchors.some(gainText));
    const cells = (anchor) =>
      [gainText(anchor), ...Object.values(AMOUNTS).map((amount) => amountText(anchor, amount))].map(
        (text) => text || "–",
      );
    fillTable(
      byId("learning-rows"),
      anchors.map((anchor) => [anchor.id, ...cells(anchor)]),
    );
    const notes = [
      (range_bias_m || range_scale !== 1) &&
        `All ranges read ${signed(range_bias_m, 2)} m and ${signed(100 * (range_scale - 1), 1)}%, which is taken off.`,
      "Corrections are against the site file, and ± is one standard deviation. They are used only when held-out traffic agrees better.",
      !stored && "This server keeps no history, so it learns anew after a restart.",
    ];
    setText(byId("learning-note"), notes.filter(Boolean).join(" "));
  }
}

/**
 * Each estimate holds until the next, so the line has steps. The scale starts at no error.
 * @param {Accuracy[]} accuracies
 */
function chart(accuracies, now_s) {
  const times_s = accuracies.map(({ time_s }) => time_s);
  const [start_s, end_s] = [Math.min(...times_s), Math.max(now_s, ...times_s) + 1];
  const top_m = Math.max(...accuracies.map(({ accuracy_m }) => accuracy_m), 0.01);
  const x = (time_s) => (100 * (time_s - start_s)) / (end_s - start_s);
  const y = (accuracy_m) => 100 - (100 * accuracy_m) / top_m;
  const line = `M0 ${y(accuracies[0].accuracy_m)}${accuracies.map(({ time_s, accuracy_m }) => `H${x(time_s)}V${y(accuracy_m)}`).join("")}H100`;
  const picture = drawing("0 0 100 100", `${line}V100H0z`, line); // The area, and its upper edge.
  picture.setAttribute("preserveAspectRatio", "none");
  const scale = (name, ...texts) => element("div", name, ...texts.map((text) => element("span", "", text)));
  const heading = element(
    "h3",
    "",
    "Estimated error of a single fix: ",
    element("strong", "", metres(accuracies.at(-1).accuracy_m)),
  );
  return element(
    "section",
    "trend",
    heading,
    scale("heights", metres(top_m), "0"),
    picture,
    scale("times", timeText(start_s, now_s), "Now"),
  );
}
