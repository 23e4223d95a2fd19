// Small helpers. Text reaches the page only through `setText`, so it is never read as markup.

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

export const count = (number) => number.toLocaleString("en");
export const metres = (length_m) => `${length_m.toFixed(Math.abs(length_m) < 100 ? 2 : 1)} m`;
export const timeOfDay = (time_s) => new Date(time_s * 1000).toLocaleTimeString([], { hourCycle: "h23" });

export function ago(age_s) {
  const [unit_s, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size_s]) => age_s >= size_s) ?? [1, "s"];
  return `${Math.floor(age_s / unit_s)} ${unit} ago`;
}
