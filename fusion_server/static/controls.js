// Buttons, forms, icons, dialogs and tables that scripts build, on the map and in the editor.

import { element } from "./util.js";

export const make = (name, properties, ...children) => Object.assign(element(name, "", ...children), properties);

export const button = (text, act, className = "button") =>
  make("button", { type: "button", className, onclick: act }, text);

/** An SVG picture for the eye alone, with a <path> for each of some outlines. */
export function drawing(viewBox, ...outlines) {
  const svg = (name, attributes) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", name);
    for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
    return made;
  };
  const picture = svg("svg", { viewBox, "aria-hidden": "true" });
  picture.append(...outlines.map((d) => svg("path", { d })));
  return picture;
}

export const icon = (outline) => drawing("0 0 20 20", outline);

/** A button that shows only a cross. */
export const crossButton = (ariaLabel, onclick) =>
  make("button", { type: "button", className: "icon", ariaLabel, onclick }, icon("m5.5 5.5 9 9m0-9-9 9"));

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
  const close = crossButton("Close", () => dialog.close());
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
