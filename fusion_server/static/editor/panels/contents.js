// The List panel: the floor's anchors and zones, by name.

import { dotted } from "../../util.js";
import { zoneColour } from "../../map/palette.js";
import { group, note, row } from "../form.js";
import { isRough, receiverOf } from "../site/anchors.js";
import { cornersOf } from "../site/building.js";
import { areaOf, holds } from "../site/geometry.js";

export function contentsPanel(editor) {
  function choosing(key, index) {
    const isCurrent = editor.selection.some((each) => each.key === key && each.index === index);
    function onclick() {
      editor.useTool();
      editor.select([{ key, index }]);
      editor.canvas.reveal(cornersOf(editor.values[key][index]));
    }
    return { isCurrent, onclick };
  }

  const anchorRow = (anchor) =>
    row({
      mark: isRough(anchor) ? "anchor rough" : "anchor up",
      title: anchor.id,
      subtitle: dotted(
        editor.floor.zones.find(({ polygon_m }) => holds(polygon_m, anchor.position_m))?.name,
        receiverOf(anchor),
      ),
      end: isRough(anchor) ? "Rough" : "Measured",
      ...choosing("anchors", editor.values.anchors.indexOf(anchor)),
    });
  const zoneRow = ({ name, polygon_m, index }) =>
    row({
      mark: `zone ${zoneColour(index)}`,
      title: name,
      end: `${areaOf(polygon_m).toFixed(1)} m²`,
      ...choosing("zones", index),
    });
  const listing = (title, rows) => group(title, rows.length ? rows : note("None on this floor."));
  return {
    name: "contents",
    label: "List",
    render: () => [
      listing("Anchors", editor.floor.anchors.map(anchorRow)),
      listing("Zones", editor.floor.zones.map(zoneRow)),
    ],
  };
}
