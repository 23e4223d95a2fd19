// The scale bar.

import { byId, setText } from "../util.js";

const SCALE_BAR_PX = 56;

export function showScale(view) {
  const length_m = view.roundLength_m(SCALE_BAR_PX);
  byId("scale").hidden = false;
  byId("scale").style.width = `${length_m * view.scale}px`;
  setText(byId("scale"), length_m < 1 ? `${Math.round(length_m * 100)} cm` : `${length_m} m`);
}
