// Telling which radio a tag is held under, and giving an unplaced radio its place.

import { dotted, isolated, level } from "../../util.js";
import { button, choiceField, group, note, row } from "../form.js";
import { LEVELS_ONLY, setReceiver } from "../site/anchors.js";
import { checkName } from "../site/building.js";
import { nearbyPart } from "./nearby.js";

/** The tag in one's hand is among a radio's few strongest. So many are offered from each radio, and so many in all. */
const TAGS_PER_RADIO = 3;
const MAX_TAGS = 200;

export function radiosPart(editor) {
  /** `overId` is the radio that the server finds the tag under, and `chosenId` the one whose actions show. */
  let [radios, tag, overId, chosenId] = [[], "", null, null];
  /** It only grows, so that the list does not change under the pointer. */
  const tags = new Set();
  const nearby = nearbyPart(editor);
  const isGateway = (id) => radios.some((radio) => radio.id === id && radio.gateway);

  const indexOf = (id) => (editor.values.anchors ?? []).findIndex((anchor) => anchor.id === id);

  async function load() {
    const asked = tag;
    const answer = await editor.call(`radios${asked && `?${new URLSearchParams({ tag: asked })}`}`);
    radios = answer.radios;
    await nearby.load();
    for (const { rssi_dbm } of radios) {
      const strongest = Object.keys(rssi_dbm)
        .sort((one, other) => rssi_dbm[other] - rssi_dbm[one])
        .slice(0, TAGS_PER_RADIO);
      for (const each of strongest) if (tags.size < MAX_TAGS) tags.add(each);
    }
    if (asked !== tag || answer.over_tag === overId) return;
    overId = answer.over_tag;
    if (overId) choose(overId);
  }

  /** Show an unplaced radio's actions, or an anchor on the plan. */
  function choose(id) {
    const index = indexOf(id);
    chosenId = id;
    nearby.watch(isGateway(id) ? id : null);
    if (index < 0) return editor.select([]);
    const anchor = editor.values.anchors[index];
    editor.showFloor(editor.floors.find(({ anchors }) => anchors.includes(anchor))?.name);
    editor.select([{ key: "anchors", index }]);
    editor.canvas.reveal([anchor.position_m.slice(0, 2)]);
  }

  function place(id) {
    editor.useTool({
      ...editor.anchorTool,
      hint: () => `Click where ${isolated(id)} hangs.`,
      tap(pointer) {
        editor.anchorTool.place(pointer, id, isGateway(id) ? { receiver: LEVELS_ONLY, isSurveyed: true } : {});
        if (indexOf(id) >= 0) editor.useTool();
      },
    });
  }

  /** It is another board, so the calibration that was there goes. */
  function standIn(id, oldId) {
    const index = indexOf(oldId);
    editor.edit("Replace an anchor", (values) => {
      values.anchors[index].id = checkName(
        id,
        values.anchors.map((each) => each.id),
      );
      delete values.anchors[index].calibration;
      if (isGateway(id)) setReceiver(values.anchors[index], LEVELS_ONLY);
    });
    choose(id);
  }

  function actions(id) {
    const working = new Set(radios.map((radio) => radio.id));
    const vacant = (editor.values.anchors ?? []).map((anchor) => anchor.id).filter((each) => !working.has(each));
    return [
      button("Place on the plan", () => place(id), { kind: "primary" }),
      vacant.length > 0 && choiceField("Or in the place of", null, vacant, (oldId) => oldId && standIn(id, oldId)),
    ];
  }

  function radioRow({ id, source, rssi_dbm }) {
    const isDrafted = indexOf(id) >= 0;
    const subtitle = dotted(source, isDrafted && "placed, once you save");
    const end = Object.hasOwn(rssi_dbm, tag) ? level(rssi_dbm[tag]) : "";
    const mark = id === overId ? "chosen" : "anchor silent";
    return [
      row({ mark, title: id, subtitle, end, isCurrent: id === chosenId, onclick: () => choose(id) }),
      id === chosenId && !isDrafted && actions(id),
    ];
  }

  function verdict() {
    if (!tag) return note("Hold a tag just under a radio, and choose the tag here.");
    if (!overId) return note("No radio clearly hears it best. Hold it closer.", "warn");
    return note(`The tag is under ${isolated(overId)}${indexOf(overId) < 0 ? ", which is unplaced" : ""}.`);
  }

  function render() {
    const named = (id) => dotted(id, Object.hasOwn(editor.values.tags ?? {}, id) && editor.values.tags[id]);
    const choices = [["", "None"], ...[...tags].map((id) => [id, named(id)])];
    const unplaced = radios
      .filter(({ placed }) => !placed)
      .sort((one, other) => Number(other.id === overId) - Number(one.id === overId));
    const gateways = radios.filter(({ gateway }) => gateway).map(({ id }) => id);
    function look(id) {
      if (id) choose(id);
      else nearby.watch((chosenId = null));
      editor.refresh();
    }
    function hold(id) {
      [tag, overId] = [id, null];
      editor.refresh();
    }
    return [
      group("Which radio is this?", choiceField("Tag in your hand", tag, choices, hold), verdict()),
      group(
        "Unplaced",
        unplaced.length
          ? unplaced.map(radioRow)
          : note("A radio or gateway that connects with an id that the site lacks will appear here."),
      ),
      gateways.length > 0 &&
        group(
          "Enrol a tag",
          choiceField("Gateway", isGateway(chosenId) ? chosenId : "", [["", "None"], ...gateways], look),
          note("Gateways follow only the tags that you enrol. Choose one to see what it hears."),
        ),
      nearby.render(),
    ];
  }

  return { load, render };
}
