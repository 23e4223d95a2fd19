// Drawing a line corner by corner, which walls, stairs and the outlines of zones share.

import { faded } from "../../map/palette.js";
import { numberIn } from "../form.js";
import { add, distance, isSamePoint, minus, roundedPoint } from "../site/geometry.js";
import { drawHandle, drawLength, drawSnap, drawTip, trace } from "../sketch.js";
import { snap } from "./snap.js";

/** Return the parts of a tool. `done` gets the corners; a closed line ends with its first. */
export function polyline(editor, done) {
  let drawn_m = [];
  /** A length that is being typed, and where the pointer last snapped, which gives its direction. */
  let [typed, aim_m] = ["", null];

  function reset() {
    const wasDrawing = drawn_m.length > 0;
    [drawn_m, typed] = [[], ""];
    return wasDrawing;
  }

  function finish() {
    if (drawn_m.length) done(drawn_m);
    return reset();
  }

  function extend(corner_m) {
    typed = "";
    if (drawn_m.length && isSamePoint(corner_m, drawn_m.at(-1))) return finish();
    drawn_m.push(corner_m);
    if (drawn_m.length > 2 && isSamePoint(corner_m, drawn_m[0])) finish();
  }

  function typedEnd() {
    const [last_m, length_m] = [drawn_m.at(-1), numberIn(typed)];
    if (!(length_m > 0) || !aim_m || isSamePoint(aim_m, last_m)) return null;
    return roundedPoint(add(last_m, minus(aim_m, last_m), length_m / distance(aim_m, last_m)));
  }

  return {
    reset,
    takesDoubleClick: true,
    hint: () =>
      drawn_m.length
        ? "Click the next corner, or type a length. Double-click or Enter ends the line; Alt turns snapping off."
        : null,
    tap: (pointer) => extend(snap(editor, pointer, { drawn_m }).point_m),
    key({ key }) {
      if (!drawn_m.length) return false;
      if ((typed ? /^.$/ : /^[\d.,]$/).test(key)) typed += key;
      else if (key === "Backspace" && typed) typed = typed.slice(0, -1);
      else if (key === "Backspace") drawn_m.pop();
      else if (key === "Enter" && typedEnd()) extend(typedEnd());
      else if (key === "Enter" && typed)
        editor.say(`“${typed}” is not a length such as 4.5, or the pointer gives it no direction.`, true);
      else if (key === "Enter") finish();
      else return false;
      return true;
    },
    draw(pen, pointer) {
      const snapped = pointer && snap(editor, pointer, { drawn_m });
      aim_m = snapped?.point_m ?? aim_m;
      trace(pen, [drawn_m], null, pen.palette.chosen, 3);
      for (const corner_m of drawn_m) drawHandle(pen, corner_m, 3.5);
      if (!snapped) return;
      drawSnap(pen, snapped);
      if (!drawn_m.length) return;
      const next_m = [drawn_m.at(-1), typedEnd() ?? aim_m];
      trace(pen, [next_m], null, faded(pen.palette.chosen, 0.6), 3);
      if (typed) drawTip(pen, `${typed}${/[^\d., ]/.test(typed) ? "" : " m"} ⏎`, next_m[1]);
      else drawLength(pen, ...next_m);
    },
  };
}
