// The fields of a rule's form. Each is {whens, node, read}: the rules that have it, its element, and its keys.

import { labelled, make, options } from "../controls.js";
import { element } from "../util.js";
import { BUTTONS, DAYS, labelsText, WHENS } from "./wording.js";

const ALL = Object.keys(WHENS);
const except = (...whens) => ALL.filter((when) => !whens.includes(when));
const [COUNTS, DISTANCES] = [
  ["too_many", "too_few"],
  ["too_near", "too_far"],
];
const UNITS_S = { h: 3600, min: 60, s: 1 };

/**
 * @param {Model} model
 * @param {Partial<Rule>} rule
 */
export function fieldsOf(model, rule = {}) {
  const field = (whens, read, ...children) => ({ whens, read, node: element("fieldset", "", ...children) });
  const pair = (...fields) =>
    field(
      fields[0].whens,
      () => Object.assign({}, ...fields.map(({ read }) => read())),
      element("div", "pair", ...fields.map(({ node }) => node)),
    );

  function number(whens, key, label, properties = {}) {
    const input = make("input", { type: "number", step: "any", value: rule[key] ?? "", ...properties });
    return field(whens, () => ({ [key]: input.value === "" ? null : input.valueAsNumber }), labelled(label, input));
  }

  function text(whens, key, label, placeholder, known) {
    const input = make("input", { value: rule[key] ?? "", placeholder, maxLength: 64, dir: "auto" });
    const list = make("datalist", { id: `rule-${key}s` }, ...known.map((each) => new Option(each)));
    input.setAttribute("list", list.id);
    return field(whens, () => ({ [key]: input.value.trim() || null }), labelled(label, input), list);
  }

  function labels(whens, key, label) {
    const before = labelsText(rule[key]);
    const input = make("input", { value: before, placeholder: "label: value", dir: "auto" });
    const read = () => ({ [key]: input.value === before ? (rule[key] ?? {}) : labelsIn(input.value) });
    return field(whens, read, labelled(label, input));
  }

  function choice(whens, key, label, pairs) {
    const select = make("select", {}, ...options(pairs));
    select.value = rule[key] ?? "";
    return field(whens, () => ({ [key]: select.value || null }), labelled(label, select));
  }

  function ticks(pairs, chosen) {
    const boxes = pairs.map(([value]) => make("input", { type: "checkbox", value, checked: chosen.includes(value) }));
    const node = element("div", "ticks", ...boxes.map((box, n) => element("label", "tick", box, pairs[n][1])));
    return { node, boxes, read: () => boxes.filter(({ checked }) => checked).map(({ value }) => value) };
  }

  function countedZones() {
    const { node, read } = ticks(zones, rule.zones?.length ? rule.zones : [rule.zone]);
    const keys = () => (read().length === 1 ? { zone: read()[0] } : { zones: read() });
    return field(COUNTS, keys, element("legend", "", "In each of these zones, or with none in the building"), node);
  }

  function lasting() {
    const [unit, unit_s] = Object.entries(UNITS_S).find(([, size_s]) => rule.for_s && rule.for_s % size_s === 0) ?? [];
    const value = typeof rule.for_s === "number" ? rule.for_s / (unit_s ?? 1) : "";
    const input = make("input", { type: "number", step: "any", min: 0, value });
    const select = make("select", {}, ...Object.keys(UNITS_S).map((each) => new Option(each)));
    select.value = unit ?? (rule.for_s ? "s" : "min");
    const read = () => ({ for_s: input.value === "" ? null : input.valueAsNumber * UNITS_S[select.value] });
    const inputs = element("div", "pair", labelled("For at least", input), labelled("Unit", select));
    return field(except("press"), read, inputs);
  }

  function hours() {
    const times = rule.hours?.replace("24:00", "00:00").split("-") ?? ["", ""];
    const [from, until] = times.map((value) => make("input", { type: "time", value }));
    const days = ticks(Object.entries(DAYS), rule.days?.length ? rule.days : Object.keys(DAYS));
    const read = () => {
      if (!days.read().length) throw new Error("Choose at least one day.");
      if (!from.value !== !until.value) throw new Error("Give both ends of the hours, or neither.");
      const all = days.read().length === days.boxes.length;
      return {
        hours: from.value === until.value ? null : `${from.value}-${until.value}`,
        days: all ? [] : days.read(),
      };
    };
    const summary = element("summary", "", `Only at certain times (${model.site.time_zone})`);
    const inputs = element("div", "pair", labelled("From", from), labelled("Until", until));
    const open = Boolean(rule.hours || rule.days?.length);
    return field(ALL, read, make("details", { open }, summary, inputs, days.node));
  }

  const zones = model.site.zones.map(({ name }) => [name, name]);
  const { kinds, byTag } = model.assets;
  const labelKeys = [...new Set([...byTag.values()].flatMap((asset) => Object.keys(asset.labels)))].sort();
  const placed = ["enters", "leaves", "stays"];
  const positive = { min: 0.01, required: true };
  return [
    pair(text(except("anchor"), "kind", "Kind of tag", "Any", kinds), labels(ALL, "labels", "With labels")),
    choice(placed, "zone", "Place", [["", "The building"], ...zones]),
    choice(except("anchor", ...placed, ...COUNTS), "zone", "Only in", [["", "Anywhere"], ...zones]),
    countedZones(),
    number(["too_many"], "limit", "More than", { min: 0, step: 1, required: true }),
    number(["too_few"], "limit", "Fewer than", { min: 1, step: 1, required: true }),
    number(["speeding"], "speed_m_s", "Faster than, in m/s", positive),
    pair(text(DISTANCES, "other_kind", "Other kind", "Any", kinds), labels(ALL, "other_labels", "Other’s labels")),
    pair(
      number(DISTANCES, "distance_m", "Distance, in m", positive),
      text(ALL, "paired_by", "Paired by the label", "None", labelKeys),
    ),
    choice(["press"], "button", "Press", [["", "Any"], ...Object.entries(BUTTONS)]),
    pair(
      number(["battery_low"], "below_percent", "Below, in %", { placeholder: "15" }),
      number(ALL, "below_v", "Or below, in V"),
    ),
    pair(number(["temperature"], "below_c", "Below, in °C"), number(ALL, "above_c", "Or above, in °C")),
    lasting(),
    hours(),
  ];
}

/** Read labels as they are shown, or as `key=value`. */
function labelsIn(text) {
  const parts = text.split(",").filter((part) => part.trim());
  const pairs = parts.map((part) => part.match(/^\s*([^:=]*[^:=\s])\s*[:=]\s*(.*\S)\s*$/)?.slice(1));
  if (pairs.includes(undefined)) throw new Error("Write labels as “state: free, ward: 3”.");
  return Object.fromEntries(pairs);
}
