// The legend, which holds only what the map can be showing.

import { materialOf, MATERIALS } from "../map/draw-walls.js";
import { byId, capitalised, element } from "../util.js";

const wallKeys = new Map(
  MATERIALS.map((material) => [material, element("li", "", element("i", "key wall"), capitalised(material))]),
);
for (const [material, key] of wallKeys) key.firstChild.style.color = `var(--${material})`;
byId("legend").append(...wallKeys.values());
byId("open-legend").addEventListener("click", () => {
  byId("open-legend").ariaExpanded = String(byId("open-legend").ariaExpanded !== "true");
});

/** @param {State} state */
export function showLegend({ model, selection, replay, inspection }) {
  const evidence = replay.id === null && inspection.id === null ? selection.evidence : null;
  byId("legend").hidden = byId("open-legend").hidden = false;
  byId("legend-outside").hidden = byId("outside").hidden;
  byId("legend-truth").hidden = model.meanError_m === null;
  byId("legend-bearing").hidden = !evidence?.bearings.some(({ direction }) => direction);
  byId("legend-range").hidden = !evidence?.bearings.some(({ range_m }) => range_m !== null);
  byId("legend-likelihood").hidden = !evidence?.likelihood;
  const materials = new Set(selection.floor.walls.map(materialOf));
  for (const [material, key] of wallKeys) key.hidden = !materials.has(material);
}
