// What the forms and sheets about accounts share. They are built here, since the map and the editor both need some.

import { element } from "../util.js";

const SVG = "http://www.w3.org/2000/svg";

export const make = (name, properties, ...children) => Object.assign(element(name, "", ...children), properties);

export const button = (text, act, className = "button") =>
  make("button", { type: "button", className, onclick: act }, text);

export const labelled = (text, control) => element("label", "", element("span", "", text), control);

export const options = (pairs) => pairs.map(([value, text]) => new Option(text, value));

/** A form that calls `submit` in place of leaving the page. */
export function form(submit, ...children) {
  const made = element("form", "", ...children);
  made.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  return made;
}

/** Show a dialog, and take it off the page when it closes, so that nothing in it outlasts that. */
export function show(dialog) {
  dialog.addEventListener("keydown", (event) => event.stopPropagation()); // The page's shortcuts rest meanwhile.
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const closed = (dialog) => new Promise((resolve) => dialog.addEventListener("close", resolve));

/** Show a sheet with a heading. `className` is "small" for a form. */
export function showSheet({ id, title, facts, className = "" }, ...children) {
  const [cross, path] = ["svg", "path"].map((name) => document.createElementNS(SVG, name));
  path.setAttribute("d", "m5.5 5.5 9 9m0-9-9 9");
  cross.setAttribute("viewBox", "0 0 20 20");
  cross.append(path);
  const close = make("button", { className: "icon", ariaLabel: "Close", onclick: () => dialog.close() }, cross);
  const titles = element("div", "titles", element("h2", "", title), element("p", "", facts));
  const dialog = make("dialog", { id, className: `sheet card ${className}`, ariaLabel: title });
  dialog.append(element("div", "heading", titles, close), ...children);
  return show(dialog);
}

/** Return a table with some headings, and its body. */
export function table(...headings) {
  const [head, body] = [element("tr", "", ...headings.map((text) => element("th", "", text))), element("tbody")];
  return [element("table", "", element("thead", "", head), body), body];
}
