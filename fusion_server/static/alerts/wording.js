// Saying in words what a rule does, and what has become of an alert.

import { dotted, duration, timeText } from "../util.js";

/** By a rule's `when`, how the form offers it. */
export const WHENS = {
  enters: "A tag enters a place",
  leaves: "A tag leaves a place",
  stays: "A tag stays too long",
  silent: "A tag is no longer heard",
  too_many: "A place holds too many",
  too_few: "A place holds too few",
  speeding: "A tag goes too fast",
  too_near: "A tag is too near to another",
  too_far: "A tag is too far from another",
  press: "A button is pressed",
  battery_low: "A battery is low",
  temperature: "A temperature is out of range",
  refused: "A tag with a key is refused",
  anchor: "An anchor is in trouble",
};
export const BUTTONS = {
  press: "Single press",
  double_press: "Double press",
  triple_press: "Triple press",
  long_press: "Long press",
  long_double_press: "Long double press",
  long_triple_press: "Long triple press",
  hold_press: "Held",
};
export const DAYS = { mon: "Mon", tue: "Tue", wed: "Wed", thu: "Thu", fri: "Fri", sat: "Sat", sun: "Sun" };
const MAX_ZONES = 3;

export const labelsText = (labels) =>
  Object.entries(labels ?? {})
    .map(([key, value]) => `${key}: ${value}`)
    .join(", ");

const which = (kind, labels, anyText) => `${kind ?? anyText}${labelsText(labels) && ` (${labelsText(labels)})`}`;

/** @param {Rule} rule */
export function ruleText(rule) {
  const { when, zone, zones, for_s, limit, distance_m, above_c, below_c } = rule;
  const [who, other] = [which(rule.kind, rule.labels, "a tag"), which(rule.other_kind, rule.other_labels, "any tag")];
  const each = zones.length > MAX_ZONES ? `any of ${zones.length} zones` : zones.join(" or ");
  const [place, within] = [each || (zone ?? "the building"), zone ? ` in ${zone}` : ""];
  const partner = `${other}${rule.paired_by ? ` of the same ${rule.paired_by}` : ""}${within}`;
  const range = [below_c !== null && `below ${below_c} °C`, above_c !== null && `above ${above_c} °C`].filter(Boolean);
  const counted = `${limit} × ${which(rule.kind, rule.labels, "any tag")} in ${place}`;
  const deed = {
    enters: `${who} enters ${place}`,
    leaves: `${who} leaves ${place}`,
    stays: `${who} stays in ${place}`,
    silent: `${who}${within} is not heard`,
    too_many: `more than ${counted}`,
    too_few: `fewer than ${counted}`,
    speeding: `${who} is faster than ${rule.speed_m_s} m/s${within}`,
    too_near: `${who} is within ${distance_m} m of ${partner}`,
    too_far: `${who} is over ${distance_m} m from ${partner}`,
    press: `${who}${within}: ${BUTTONS[rule.button]?.toLowerCase() ?? "any press"}`,
    battery_low: `${who}${within} has a low battery`,
    temperature: `${who}${within} is ${range.join(" or ")}`,
    refused: `${who}${within} has a key, and what it says is refused`,
    anchor: "an anchor is in trouble",
  }[when];
  const days = rule.days.map((day) => DAYS[day]).join(", ");
  return dotted(`${deed}${for_s ? ` for ${duration(for_s)}` : ""}`, days, rule.hours?.replace("-", "–"));
}

/** @param {Alert} alert */
export const whereText = ({ zones, floor }) => dotted(...zones, floor);

/**
 * What has been done about an alert, and when it ended: each is [what, when].
 * @param {Alert} alert
 */
export function courseOf({ type, acknowledged_s, acknowledged_by, cleared_s, cleared_by, ended_s }, now_s) {
  const by = (name) => (name ? ` by ${name}` : "");
  const byHand = cleared_s !== null && (cleared_by !== null || cleared_s !== ended_s);
  const ending = type === "press" ? !byHand && "Replaced" : "Ended";
  return [
    [`Acknowledged${by(acknowledged_by)}`, acknowledged_s],
    [byHand && `Cleared${by(cleared_by)}`, cleared_s],
    [ending, ended_s],
  ]
    .filter(([what, time_s]) => what && time_s !== null)
    .map(([what, time_s]) => [String(what), timeText(time_s, now_s)]);
}
