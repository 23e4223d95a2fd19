// Small helpers. Text reaches the page only through `setText`, so it is never read as markup.

const TIME = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
const DATE_AND_TIME = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export const collator = new Intl.Collator(undefined, { numeric: true });
/** @type {(id: string) => PageElement} */
export const byId = (id) => document.getElementById(id);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const monotonic_s = () => performance.now() / 1000;
export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

export function element(name, className = "", ...children) {
  const made = Object.assign(document.createElement(name), { className });
  made.append(...children);
  return made;
}

export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Give a <select> options [value, text], and keep its choice if that is among them. */
export function setOptions(select, options) {
  if (
    JSON.stringify(options) ===
    JSON.stringify([...select.options].map(({ value, textContent }) => [value, textContent]))
  )
    return;
  const chosen = select.value;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value, false, value === chosen)));
}

const RIGHT_TO_LEFT =
  /[\u0590-\u08ff\u200f\u202a-\u202e\u2066-\u2069\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;

/** Fence in a name that runs from right to left, so that it keeps its own order and leaves its neighbours theirs. */
export const isolated = (name) => (RIGHT_TO_LEFT.test(name) ? `\u2068${name}\u2069` : name);
/** Join the parts that are there with dots. */
export const dotted = (...parts) => parts.filter(Boolean).map(isolated).join(" · ");
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
export const count = (number) => number.toLocaleString("en");
export const level = (rssi_dbm) => (rssi_dbm === null ? "" : `${Math.round(rssi_dbm)} dBm`.replace("-", "−"));
export const signed = (number, digits) =>
  (Number(number.toFixed(digits)) < 0 ? "−" : "+") + Math.abs(number).toFixed(digits);
export const metres = (length_m) => `${length_m.toFixed(2)} m`;

/** The time in the browser's zone, with the date unless that is today's. */
export function timeText(time_s, now_s) {
  const [then, now] = [time_s, now_s].map((seconds) => new Date(seconds * 1000));
  return (then.toDateString() === now.toDateString() ? TIME : DATE_AND_TIME).format(then);
}

/** A length of time, in its two largest units up to hours. */
export function duration(length_s) {
  if (length_s < 0.95) return `${Number(length_s.toPrecision(1))} s`;
  const [seconds, minutes] = [Math.round(length_s), Math.round(length_s / 60)];
  const parts = seconds < 3600 ? { min: seconds / 60, s: seconds % 60 } : { h: minutes / 60, min: minutes % 60 };
  return Object.entries(parts)
    .filter(([, number]) => number >= 1)
    .map(([unit, number]) => `${count(Math.floor(number))} ${unit}`)
    .join(" ");
}

export function ago(age_s) {
  const [unit, unit_s] = Object.entries({ d: 86400, h: 3600, min: 60 }).find(([, size_s]) => age_s >= size_s) ?? [
    "s",
    1,
  ];
  return `${Math.floor(age_s / unit_s)} ${unit} ago`;
}
