// The parts of panels. A panel makes all of its parts afresh at every change, and `show` updates the page from them.

import { element } from "../util.js";

/** Make an element. Children that are false, null or undefined are left out, and lists are flattened. */
export function part(name, className, properties, ...children) {
  return Object.assign(element(name, className, ...present(children)), properties);
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const group = (title, ...children) => part("section", "group", {}, title && part("h2", "", {}, title), children);
/** Parts side by side. */
export const line = (...children) => part("div", "line", {}, children);
/** `kind` is "", "warn" or "bad". */
export const note = (text, kind = "") => part("p", `note ${kind}`, {}, text);
/** `kind` is "", "primary" or "danger". */
export const button = (label, onclick, { kind = "", disabled = false } = {}) =>
  part("button", `button ${kind}`, { onclick, disabled }, label);

/** A row of a list. `mark` is a class of the theme's marks. */
export function row({ mark = "none", title, subtitle = "", end = "", isCurrent = false, onclick = null }) {
  const titles = part("span", "titles", {}, part("span", "", {}, title), part("span", "", {}, subtitle));
  return part(
    onclick ? "button" : "div",
    "row",
    { onclick, ariaCurrent: isCurrent },
    part("i", `mark ${mark}`),
    titles,
    part("span", "", {}, end),
  );
}

const field = (label, control) => part("label", "field", {}, part("span", "", {}, label), control);

/** `changed` gets the text when the field is left or Enter is pressed. If it does not take it, the old one returns. */
export function textField(label, value, changed, properties = {}) {
  function onchange({ target }) {
    const text = target.value.trim();
    target.value = target.defaultValue;
    if (text !== target.defaultValue) changed(text);
  }
  return field(
    label,
    part("input", "", { defaultValue: value ?? "", onchange, autocomplete: "off", spellcheck: false, ...properties }),
  );
}

/** By a field's unit, the units that may be typed, and what each is worth. */
const UNITS = {
  m: {
    "": 1,
    m: 1,
    metre: 1,
    metres: 1,
    meter: 1,
    meters: 1,
    cm: 0.01,
    mm: 0.001,
    km: 1000,
    ft: 0.3048,
    "'": 0.3048,
    in: 0.0254,
    '"': 0.0254,
  },
  "°": { "": 1, "°": 1, deg: 1, degrees: 1 },
  dB: { "": 1, db: 1 },
};

/** Read a number in a unit, with a decimal point or comma, and perhaps a unit of its own. NaN if it is none. */
export function numberIn(text, unit = "m") {
  const [, digits, typedUnit] =
    text
      .toLowerCase()
      .replace(",", ".")
      .replace("−", "-")
      .match(/^([+-]?(?:\d+\.?\d*|\.\d+))\s*(\S*)\s*$/) ?? [];
  return Number((Number(digits) * UNITS[unit][typedUnit]).toPrecision(12));
}

/** The label's unit, which is metres unless it names another, may be typed too. Other text raises the event `refused`. */
export function numberField(label, value, changed, { above = -Infinity } = {}) {
  function take(text) {
    const number = numberIn(text, label.match(/°|dB/)?.[0]);
    if (number > above) return changed(number);
    const fault = Number.isNaN(number)
      ? `“${text}” is not a number such as 16 or 2.5`
      : `it must be more than ${above}`;
    dispatchEvent(new CustomEvent("refused", { detail: `${label}: ${fault}.` }));
  }
  return textField(label, value === undefined ? "" : `${Number(value.toFixed(3))}`, take, {
    inputMode: above < 0 ? "text" : "decimal",
  });
}

/** A drop-down list. Each of `choices` is a value, or [value, label]. A `value` that is not among them shows too. */
export function choiceField(label, value, choices, changed) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  if (!pairs.some(([each]) => each === value)) pairs.unshift([value, value ?? "–"]);
  const options = pairs.map(([each, text]) => part("option", "", { defaultSelected: each === value }, `${text}`));
  return field(
    label,
    part(
      "select",
      "",
      { ariaLabel: label, onchange: ({ target }) => changed(pairs[target.selectedIndex][0]) },
      options,
    ),
  );
}

/** A few buttons [value, label], of which one is pressed. */
export function segments(label, value, choices, changed) {
  const buttons = choices.map(([each, text]) =>
    part("button", "", { ariaPressed: each === value, onclick: () => changed(each) }, text),
  );
  return part(
    "div",
    "field",
    { role: "group", ariaLabel: label },
    part("span", "", {}, label),
    part("div", "segments", {}, buttons),
  );
}

/** Let the user pick a file, and hand it on. */
export function pickFile(accept, picked) {
  part("input", "", { type: "file", accept, onchange: ({ target }) => picked(target.files[0]) }).click();
}

/** Ask a question. `answers` are labels by value. Resolve to the value, or to "" if it was cancelled. */
export function ask(title, text, answers) {
  const buttons = Object.entries({ "": "Cancel", ...answers }).map(([value, label]) =>
    button(label, () => dialog.close(value)),
  );
  const dialog = part(
    "dialog",
    "card question",
    { ariaLabel: title },
    part("h2", "", {}, title),
    part("p", "", {}, text),
    line(buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue))).finally(() =>
    dialog.remove(),
  );
}

/** Make a container hold some parts. Its elements stay where they can, so that focus, typing and clicks are not lost. */
export function show(container, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  for (const extra of [...container.childNodes].slice(wanted.length)) extra.remove();
  wanted.forEach((fresh, index) => {
    const old = container.childNodes[index];
    if (!old) container.append(fresh);
    else if (old.nodeName !== fresh.nodeName) old.replaceWith(fresh);
    else if (old instanceof Text) old.data = fresh.data;
    else if (old !== fresh) update(old, fresh);
  });
}

/** Only `onclick` and `onchange` are carried over, so parts must not use `addEventListener`. */
function update(old, fresh) {
  const isTyping = old === document.activeElement && old.defaultValue === fresh.defaultValue;
  const { selectedIndex, onclick, onchange } = fresh;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style")
      old.style.cssText = value; // The page's policy forbids setting it as an attribute.
    else old.setAttribute(name, value);
  }
  Object.assign(old, { onclick, onchange });
  show(old, [...fresh.childNodes]);
  if (old instanceof HTMLSelectElement && old.selectedIndex !== selectedIndex) old.selectedIndex = selectedIndex;
  if (old instanceof HTMLInputElement && !isTyping && old.value !== fresh.value) {
    old.value = fresh.value;
    if (old === document.activeElement) old.select();
  }
}
