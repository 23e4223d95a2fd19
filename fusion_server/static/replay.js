// Playing one tag's stored positions back.

import { download } from "./api.js";
import { fetchLastPosition } from "./last-seen.js";
import { byId, setText, timeText } from "./util.js";

const PAGE_ROWS = 25000;
const MAX_ROWS = 100000;

export class Replay {
  /** The tag being replayed, or null when the map is live. */
  id = null;
  /**
   * Oldest first. `joined` says whether the tag was heard all the way from the sample before.
   * @type {(Position & { joined?: boolean })[]}
   */
  samples = [];
  time_s = 0;
  #playing = false;
  #message = "";
  #loads = 0;
  /** @type {Model} */
  #model;
  #changed;

  constructor(model, changed) {
    this.#model = model;
    this.#changed = changed;
    byId("replay-span").addEventListener("change", () => this.open(this.id));
    byId("close-replay").addEventListener("click", () => this.close());
    byId("replay-time").addEventListener("input", () => {
      this.#seek(this.samples[0].time_s + byId("replay-time").valueAsNumber, false);
      changed();
    });
    byId("replay-play").addEventListener("click", () => {
      this.#seek(this.time_s < this.samples.at(-1).time_s ? this.time_s : this.samples[0].time_s, !this.#playing);
      changed();
    });
  }

  async open(id) {
    const load = ++this.#loads;
    this.#show(id, [], "Loading…");
    const scope = this.#model.assets.scopeOf(id);
    const samples = await fetchHistory(id, scope, Number(byId("replay-span").value)).catch(() => null);
    if (load !== this.#loads) return;
    if (samples) markGaps(samples, this.#model.site);
    this.#show(id, samples ?? [], samples ? "No history of this tag" : "The history cannot be read");
  }

  close() {
    this.#loads += 1;
    this.#show(null, [], "");
  }

  /** Move on by a frame, and say whether there is more to play. */
  advance(elapsed_s) {
    if (this.#playing) this.#seek(this.time_s + elapsed_s * Number(byId("replay-speed").value), true);
    return this.#playing;
  }

  /** The moment being shown: {index, heard, position}, or null with no samples. */
  get moment() {
    const { samples, time_s } = this;
    if (!samples.length) return null;
    const index = samples.findLastIndex((sample) => sample.time_s <= time_s);
    const [before, after] = [samples[index], samples[index + 1]];
    if (!after?.joined)
      return { index, heard: time_s - before.time_s <= this.#model.site.tracking.stale_s, position: before };
    const share = (time_s - before.time_s) / (after.time_s - before.time_s);
    const between = ["x_m", "y_m", "radius95_m"].map((key) => [key, before[key] + share * (after[key] - before[key])]);
    return { index, heard: true, position: { ...before, ...Object.fromEntries(between) } };
  }

  #show(id, samples, message) {
    this.id = id;
    this.samples = samples;
    this.#message = message;
    byId("replay").hidden = id === null;
    byId("replay-play").disabled = byId("replay-time").disabled = !samples.length;
    byId("replay-time").max = samples.length && samples.at(-1).time_s - samples[0].time_s;
    this.#seek(samples[0]?.time_s, true);
    this.#changed();
  }

  #seek(time_s, playing) {
    const [first, last] = [this.samples[0], this.samples.at(-1)];
    this.time_s = last ? Math.min(time_s, last.time_s) : 0;
    this.#playing = playing && this.time_s < last?.time_s;
    const clock = last ? timeText(this.time_s, this.#model.now_s) : this.#message;
    byId("replay-play").ariaLabel = this.#playing ? "Pause" : "Play";
    const slider = byId("replay-time");
    slider.value = last ? this.time_s - first.time_s : 0;
    slider.ariaValueText = clock;
    slider.style.setProperty("--played", `${(100 * slider.value) / slider.max || 0}%`);
    setText(byId("replay-clock"), clock);
  }
}

/** Fetch the span that ends with the tag's last stored position, however long ago that was. */
async function fetchHistory(tag, scope, span_s) {
  const ask = (options) => download(`history?${new URLSearchParams({ ...scope, order: "newest", ...options })}`);
  const last = await fetchLastPosition(tag);
  if (!last) return [];
  const wanted = { start: new Date((last.time_s - span_s) * 1000).toISOString(), limit: PAGE_ROWS };
  let page = await ask(wanted);
  let samples = page.positions;
  while (page.next !== null && samples.length < MAX_ROWS) {
    page = await ask({ ...wanted, cursor: page.next });
    samples = samples.concat(page.positions);
  }
  return samples.reverse();
}

/** A tag that is heard is stored every `history_sample_s`, so a longer step holds a time in which it went stale. */
function markGaps(samples, { tracking, history_sample_s }) {
  const longest_s = history_sample_s + tracking.stale_s;
  samples.forEach((sample, index) => (sample.joined = sample.time_s - samples[index - 1]?.time_s <= longest_s));
}
