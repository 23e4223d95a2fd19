// "Why here?": the server keeps a minute of the selected tag's packets, and the card steps through them.

import { Cancelled, change } from "./admin.js";
import { byId, dotted, element, level, metres, setText, signed, sleep, timeText } from "./util.js";

const POLL_S = 1;
const KEPT_S = 60;
/** Fixes can come out of order, so each request reaches back this far. */
const OVERLAP_S = 2;
/** A bearing or a range that misses the track by more than this is marked. */
const [FAR_OFF_DEG, FAR_OFF_M] = [15, 1.5];

export const isFarOff = ({ off_deg, off_m }) => Math.abs(off_deg) > FAR_OFF_DEG || Math.abs(off_m) > FAR_OFF_M;

export class Inspection {
  /** The tag that is being inspected, or null. */
  id = null;
  packets = [];
  /** Null while it follows the newest packet. Otherwise the list stands still, and this is the place in it. */
  #index = null;
  #problem = null;
  #selection;
  #changed;

  constructor({ selection }, changed) {
    [this.#selection, this.#changed] = [selection, changed];
    byId("open-inspection").addEventListener("click", () => (this.id === null ? this.#open() : this.close()));
    byId("inspection-packet").addEventListener("input", () => this.#choose(byId("inspection-packet").valueAsNumber));
    byId("inspection-pause").addEventListener("click", () =>
      this.#choose(this.#index === null && this.packets.length ? this.packets.length - 1 : null),
    );
  }

  /** The packet on show, if there is one. */
  get packet() {
    return this.packets.at(this.#index ?? -1);
  }

  /** The server goes on keeping packets for a while, so that opening it again shows the last minute at once. */
  close() {
    [this.id, this.packets, this.#index, this.#problem] = [null, [], null, null];
    this.#changed();
  }

  show(now_s) {
    if (this.id !== null && this.id !== this.#selection.id) return this.close();
    const { packet, packets } = this;
    byId("inspection").hidden = this.id === null;
    byId("detail-facts").hidden = this.id !== null;
    byId("open-inspection").ariaPressed = String(this.id !== null);
    const slider = byId("inspection-packet");
    Object.assign(slider, { max: Math.max(packets.length - 1, 0), disabled: !packet });
    slider.value = this.#index ?? slider.max;
    setText(byId("inspection-pause"), this.#index === null ? "Pause" : "Go on");
    setText(byId("inspection-state"), this.#problem ?? (packet ? stateOf(packet, now_s) : "Waiting for a packet"));
    const rows = (packet?.anchors ?? []).map(rowOf);
    const body = byId("inspection-anchors");
    if (body.textContent !== rows.map((row) => row.textContent).join("")) body.replaceChildren(...rows);
  }

  #choose(index) {
    this.#index = index;
    const place = this.packet?.track ?? this.packet?.fix;
    if (place) this.#selection.visit(place);
    this.#changed();
  }

  async #open() {
    const id = this.#selection.id;
    const route = `tags/${encodeURIComponent(id)}/inspection`;
    const own = (this.packets = []);
    this.id = id;
    try {
      await change(route, { method: "PUT" });
      for (; own === this.packets; await sleep(POLL_S)) {
        if (this.#index !== null) continue;
        const from_s = own.length ? own.at(-1).time_s - OVERLAP_S : 0;
        const { packets } = await (await change(`${route}?start=${from_s.toFixed(3)}`, { method: "GET" })).json();
        if (this.#index !== null || !packets.length) continue;
        const older = own.filter(({ time_s }) => time_s < packets[0].time_s && time_s > packets.at(-1).time_s - KEPT_S);
        own.splice(0, own.length, ...older, ...packets);
        this.#changed();
      }
    } catch (error) {
      if (own !== this.packets) return;
      if (error instanceof Cancelled) return this.close();
      this.#problem = error.message;
      this.#changed();
    }
  }
}

function stateOf({ time_s, fix, track }, now_s) {
  const apart_m = fix && track && Math.hypot(fix.x_m - track.x_m, fix.y_m - track.y_m);
  const own = fix ? `its own fix is within ${metres(fix.radius95_m)}` : "it gave no fix";
  return dotted(timeText(time_s, now_s), own, apart_m !== null && `${metres(apart_m)} from the track`);
}

function rowOf(said) {
  const { anchor, trusted, direction, range_m, rssi_dbm, off_deg, off_m } = said;
  const measured = dotted(direction && "Bearing", range_m !== null && metres(range_m), level(rssi_dbm));
  const off = dotted(off_deg !== null && `${signed(off_deg, 0)}°`, off_m !== null && `${signed(off_m, 2)} m`);
  const cells = [dotted(anchor, !trusted && "left out"), measured, off].map((text) => element("td", "", text));
  return element("tr", isFarOff(said) || !trusted ? "off" : "", ...cells);
}
