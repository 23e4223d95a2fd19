// What tags have said of themselves.

import { downloadAll } from "./api.js";
import { ago } from "./util.js";

/** The server repeats unchanged telemetry every ten minutes. When it is older than this, its age is shown. */
const OLD_S = 1800;

export class Telemetry {
  /** @type {Map<string, TagTelemetry>} */
  #byTag = new Map();

  /** @param {TagTelemetry[]} records */
  learn(records) {
    for (const record of records) this.#byTag.set(record.tag, record);
  }

  /** Take the server's list, but keep what the stream brings meanwhile. */
  async catchUp() {
    this.#byTag.clear();
    this.learn((await downloadAll("telemetry")).filter(({ tag }) => !this.#byTag.has(tag)));
  }

  forget(id) {
    this.#byTag.delete(id);
  }

  /** Such as "9%" or "2.4 V, low", or "" if the tag has said nothing of its battery. */
  batteryText(id) {
    const { battery_percent = null, battery_v = null, battery_low = null } = this.#byTag.get(id) ?? {};
    const charge =
      battery_percent !== null ? `${Math.round(battery_percent)}%` : battery_v && `${battery_v.toFixed(2)} V`;
    return [charge, battery_low ? "low" : !charge && battery_low === false && "good"].filter(Boolean).join(", ");
  }

  /** A few words for each thing that a tag has said. */
  texts(id, now_s) {
    const record = this.#byTag.get(id);
    if (!record) return [];
    const texts = [
      this.batteryText(id) && `Battery ${this.batteryText(id)}`,
      record.temperature_c !== null && `${record.temperature_c.toFixed(1)} °C`,
      record.moving !== null && (record.moving ? "Moving" : "Still"),
    ].filter(Boolean);
    return texts.length && now_s - record.time_s > OLD_S ? [...texts, `as of ${ago(now_s - record.time_s)}`] : texts;
  }
}
