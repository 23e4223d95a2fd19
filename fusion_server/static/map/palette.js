// The style sheet's colours, for the canvas.

import { MATERIALS } from "./draw-walls.js";

const ZONE_COLOURS = 5;
const NAMES = [
  "ground",
  "floor",
  "grid",
  "wall",
  "furniture",
  "ink",
  "muted",
  "tag",
  "chosen",
  "outside",
  "stale",
  "warn",
  "bad",
  "heat-low",
  "heat-high",
];

export const darkScheme = matchMedia("(prefers-color-scheme: dark)");
export const zoneColour = (index) => `zone-${index % ZONE_COLOURS}`;

/** Colours by name, each as #rrggbb. */
export function readPalette() {
  const style = getComputedStyle(document.documentElement);
  const names = [...NAMES, ...MATERIALS, ...Array.from({ length: ZONE_COLOURS }, (_, index) => zoneColour(index))];
  return Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
}

export const rgbOf = (colour) => [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
export const faded = (colour, alpha) =>
  colour +
  Math.round(alpha * 255)
    .toString(16)
    .padStart(2, "0");
