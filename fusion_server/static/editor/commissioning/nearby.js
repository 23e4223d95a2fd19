// What a gateway hears, and enrolling one of those devices as a tag.

import { dotted, isolated, level } from "../../util.js";
import { button, group, line, note, part, row, segments, textField } from "../form.js";

/** What is held against a gateway is among its few strongest. */
const MAX_ROWS = 12;

export function nearbyPart(editor) {
  /** `form` is what has been entered for the device that is being enrolled. */
  let [gatewayId, devices, form, outcome] = [null, [], null, null];

  function watch(id) {
    if (id !== gatewayId) [gatewayId, devices, form, outcome] = [id, [], null, null];
  }

  /** The list stands still while the form is open, and its order changes only for a clear difference. */
  async function load() {
    const asked = gatewayId;
    if (!asked) return;
    const answer = await editor.call(`radios/nearby?${new URLSearchParams({ radio: asked })}`);
    if (asked !== gatewayId || form) return;
    const band = ({ rssi_dbm }) => Math.round(rssi_dbm / 10);
    devices = answer.devices
      .slice(0, MAX_ROWS)
      .sort((one, other) => band(other) - band(one) || one.address.localeCompare(other.address));
  }

  async function open(device) {
    const id = device.tag ?? (device.private && device.beacon ? device.beacon : device.address);
    const opened = { device, id, name: device.name ?? "", keys: {}, held: null };
    [form, outcome] = [form?.device.address === device.address ? null : opened, null];
    editor.refresh();
    if (!device.tag) return;
    opened.held = await editor.call(keysPath(id)).catch(() => null);
    editor.refresh();
  }

  const keysPath = (id) => `tags/${encodeURIComponent(id)}/keys`;

  async function save() {
    const { device, id, name, keys } = form;
    const given = Object.fromEntries(Object.entries(keys).filter(([, key]) => key));
    try {
      if (!device.tag) {
        if (!name) throw new Error("Give it a name.");
        const headers = { "If-None-Match": "*" };
        await editor.call("assets", { json: { tag: id, name }, headers });
        device.tag = id;
      }
      if (Object.keys(given).length) await editor.call(keysPath(id), { method: "PATCH", json: given });
      [form, outcome] = [null, note(`${isolated(id)} is followed.`)];
    } catch (error) {
      outcome = note(editor.explain(error), "bad");
    }
    editor.refresh();
  }

  async function removeKeys() {
    try {
      await editor.call(keysPath(form.id), { method: "PATCH", json: { irk: null, bthome_key: null } });
      [form, outcome] = [null, note("Its keys are removed.")];
    } catch (error) {
      outcome = note(editor.explain(error), "bad");
    }
    editor.refresh();
  }

  const set = (key) => (value) => {
    form[key] = value;
    editor.refresh();
  };

  /** A key stays in its field and in `form`, and is put in no attribute of the page. */
  function keyField(label, key) {
    const placeholder = form.held?.[key] ? "Entered" : "None";
    const oninput = ({ target }) => (form.keys[key] = target.value.trim());
    const input = part("input", "", { type: "password", autocomplete: "new-password", placeholder, oninput });
    return part("label", "field", {}, part("span", "", {}, label), input);
  }

  function fields() {
    const { device, id, name, held } = form;
    const ways = [
      [device.address, "Address"],
      [device.beacon, "Beacon id"],
    ];
    return part(
      "div",
      "group",
      {},
      !device.tag && [textField("Name", name, set("name")), device.beacon && segments("Known by", id, ways, set("id"))],
      device.private && id === device.address && note("If its address changes, as a phone’s does, give its IRK."),
      device.encrypted && !held?.bthome_key && note("What it says of itself is encrypted. Give its BTHome key."),
      held?.problem && note(`Its telemetry is refused: ${held.problem}.`, "warn"),
      keyField("IRK", "irk"),
      keyField("BTHome key", "bthome_key"),
      line(
        button(device.tag ? "Save keys" : "Enrol", save, { kind: "primary" }),
        (held?.irk || held?.bthome_key) && button("Remove keys", removeKeys, { kind: "danger" }),
      ),
    );
  }

  function deviceRow(device) {
    const { address, beacon, name, tag, rssi_dbm } = device;
    const isCurrent = form?.device.address === address;
    const subtitle = dotted(tag ? "enrolled" : "not followed", name && address, beacon);
    const mark = tag ? "chosen" : "anchor silent";
    return [
      row({ mark, title: name ?? address, subtitle, end: level(rssi_dbm), isCurrent, onclick: () => open(device) }),
      isCurrent && [fields(), outcome],
    ];
  }

  const render = () =>
    gatewayId &&
    group(
      `Near ${isolated(gatewayId)}`,
      !form && outcome,
      devices.length ? devices.map(deviceRow) : note("Listening. Hold a tag against the gateway."),
    );

  return { watch, load, render };
}
