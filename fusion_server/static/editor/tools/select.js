// Selecting things, and dragging them, their corners, or the handle that turns an anchor.

import { isTurnable } from "../site/anchors.js";
import { faded } from "../../map/palette.js";
import { cornersOf, outlineHolder } from "../site/building.js";
import {
  add,
  areaOf,
  between,
  boxAround,
  closed,
  distance,
  headingOf,
  holds,
  isSamePoint,
  least,
  minus,
  nearestOn,
  piecesOf,
  rounded,
  roundedPoint,
  shareAlong,
  towards,
} from "../site/geometry.js";
import { wallAt } from "../site/walls.js";
import { drawHandle, drawSnap, drawTip, onScreen, trace } from "../sketch.js";
import { align, snap } from "./snap.js";

const TURN_HANDLE_PX = 40;
const TURN_STEP_DEG = 5;
/** A piece that is shorter than this on the screen has no handle for a new corner. */
const LEAST_SPLIT_PX = 44;
/** A corner that is this near to a wall is on it. */
const ON_WALL_M = 0.03;

const outlineOf = (thing) => (thing.polygon_m ? closed(thing.polygon_m) : cornersOf(thing));
const isSame = (one) => (other) => one.key === other.key && one.index === other.index;
const turnHandleOf = ({ position_m, yaw_deg = 0 }, view) =>
  add(position_m, towards(yaw_deg), TURN_HANDLE_PX / view.scale);

/** All that is on the floor, each as {key, index, thing}. */
function thingsOn({ floor, values }) {
  const indexed = (key) => {
    const here = new Set(floor[key]);
    return (values[key] ?? []).map((thing, index) => ({ key, index, thing })).filter(({ thing }) => here.has(thing));
  };
  return [
    ...["anchors", "walls", "stairs"].flatMap(indexed),
    ...floor.zones.map(({ index }) => ({ key: "zones", index, thing: values.zones[index] })),
  ];
}

/** What is under the pointer: an anchor before a wall, and a wall before the smallest zone. */
function thingAt(editor, { point_m, reach_m }) {
  const { floor } = editor;
  const things = thingsOn(editor);
  const thing =
    least(floor.anchors, ({ position_m }) => distance(position_m, point_m), 1.4 * reach_m) ??
    (wallAt(floor.walls, point_m, reach_m) ?? wallAt(floor.stairs, point_m, Math.max(reach_m, 0.5)))?.wall;
  if (thing) return things.find((each) => each.thing === thing);
  return least(
    things.filter(({ thing }) => thing.polygon_m && holds(thing.polygon_m, point_m)),
    ({ thing }) => areaOf(thing.polygon_m),
  );
}

/** The handles of a lone selected line or outline. One in the middle of a piece makes a new corner `after` another. */
function handlesOf({ selected: [thing, other], canvas }) {
  if (!thing || other || thing.position_m) return [];
  const middles = piecesOf(outlineOf(thing))
    .map((piece, after) => ({
      point_m: between(...piece, 0.5),
      after,
      length_px: distance(...piece) * canvas.view.scale,
    }))
    .filter(({ length_px }) => length_px > LEAST_SPLIT_PX);
  return [...cornersOf(thing).map((point_m) => ({ point_m })), ...middles];
}

function shift(thing, by_m) {
  for (const corner_m of cornersOf(thing)) corner_m.splice(0, 2, ...roundedPoint(add(corner_m, by_m)));
}

/** The rings of the outline that the site file gives the floor on show, in some values. */
const ringsIn = (values, { floor }) => outlineHolder(values, floor.name)?.outline_m ?? [];

/**
 * The corners of a line or ring that go with some pieces of wall: those on them, and both ends of a ring's side that
 * runs mostly along them, since a door may lie at its corner.
 */
function cornersHeld(corners_m, isRing, pieces_m) {
  const held_m = corners_m.filter((corner_m) =>
    pieces_m.some((piece) => distance(nearestOn(piece, corner_m), corner_m) < ON_WALL_M),
  );
  const isAlong = (side) => {
    const inLine = pieces_m.filter((piece) =>
      piece.every((end_m) => distance(between(...side, shareAlong(side, end_m)), end_m) < ON_WALL_M),
    );
    return (
      inLine.reduce((sum_m, piece) => sum_m + distance(...piece.map((end_m) => nearestOn(side, end_m))), 0) >
      distance(...side) / 2
    );
  };
  return new Set([...held_m, ...(isRing ? piecesOf(closed(corners_m)).filter(isAlong).flat() : [])]);
}

export function selectTool(editor) {
  /** While something is dragged, a function of the pen that draws how it would end. */
  let preview = null;

  /** Make a drag from `aim`, which takes the pointer to a result, and from what draws and what makes that result. */
  const dragOf = (aim, draw, make) => ({
    move: (pointer) => (preview = (pen) => draw(pen, aim(pointer))),
    drop(pointer) {
      preview = null;
      make(aim(pointer));
    },
  });

  function turn(anchor) {
    function aim({ point_m, isFree }) {
      const step_deg = isFree ? 0.1 : TURN_STEP_DEG;
      return rounded(Math.round(headingOf(minus(point_m, anchor.position_m)) / step_deg) * step_deg);
    }
    function draw(pen, yaw_deg) {
      drawTurnHandle(pen, { ...anchor, yaw_deg });
      drawTip(pen, `${yaw_deg}°`, turnHandleOf({ ...anchor, yaw_deg }, pen.view));
    }
    return dragOf(aim, draw, (yaw_deg) =>
      editor.edit("Turn an anchor", (values) => (editor.selectedIn(values)[0].yaw_deg = yaw_deg)),
    );
  }

  /** A wall's corner takes along the other walls, the zones and the outline that share it. */
  function reshape({ point_m: from_m, after }) {
    const [own] = editor.selection;
    const sharing =
      own.key === "walls" && after === undefined
        ? thingsOn(editor).filter(({ key }) => key === "walls" || key === "zones")
        : [own];
    const moved = sharing.filter(
      ({ key, index }) =>
        after !== undefined || cornersOf(editor.values[key][index]).some((each) => isSamePoint(each, from_m)),
    );
    function change(thing, to_m) {
      if (after !== undefined) cornersOf(thing).splice(after + 1, 0, to_m);
      else for (const corner_m of cornersOf(thing)) if (isSamePoint(corner_m, from_m)) corner_m.splice(0, 2, ...to_m);
      // A corner that is dropped on its neighbour merges with it.
      const kept_m = cornersOf(thing).filter(
        (corner_m, index, all) => !(index || thing.polygon_m) || !isSamePoint(corner_m, all.at(index - 1)),
      );
      if (kept_m.length >= (thing.polygon_m ? 3 : 2)) thing[thing.polygon_m ? "polygon_m" : "line_m"] = kept_m;
      return thing;
    }
    function draw(pen, snapped) {
      trace(
        pen,
        moved.map(({ key, index }) => outlineOf(change(structuredClone(editor.values[key][index]), snapped.point_m))),
        null,
        pen.palette.chosen,
        2,
      );
      drawSnap(pen, snapped);
    }
    const make = ({ point_m }) =>
      editor.edit("Move a corner", (values) => {
        for (const { key, index } of moved) change(values[key][index], point_m);
        const rings_m = own.key === "walls" && after === undefined ? ringsIn(values, editor) : [];
        rings_m.forEach((polygon_m, ring) => (rings_m[ring] = change({ polygon_m }, point_m).polygon_m));
      });
    return dragOf((pointer) => snap(editor, pointer, { moving_m: from_m }), draw, make);
  }

  /** Move the selection by the corner of `held` that is nearest to where it was grabbed. Walls take along what ends on them. */
  function move(held, grabbed_m) {
    const selection = editor.selection.some(isSame(held)) ? editor.selection : [held];
    const things = selection.map(({ key, index }) => editor.values[key][index]);
    const lead_m = least(cornersOf(held.thing), (corner_m) => distance(corner_m, grabbed_m)).slice(0, 2);
    const others_m = editor.floor.anchors
      .filter((anchor) => !things.includes(anchor))
      .map(({ position_m }) => position_m.slice(0, 2));
    const pieces_m = selection.flatMap(({ key }, number) => (key === "walls" ? piecesOf(things[number].line_m) : []));
    const bystanders = thingsOn(editor).filter(
      (each) => ["walls", "zones"].includes(each.key) && !selection.some(isSame(each)),
    );
    const attached = bystanders.filter(({ thing }) => cornersHeld(cornersOf(thing), thing.polygon_m, pieces_m).size);
    function stretch(thing, by_m) {
      shift({ line_m: [...cornersHeld(cornersOf(thing), thing.polygon_m, pieces_m)] }, by_m);
      return thing;
    }
    function aim(pointer) {
      const atLead = { ...pointer, point_m: add(lead_m, minus(pointer.point_m, grabbed_m)) };
      return held.key === "anchors"
        ? align(atLead, others_m)
        : snap(editor, atLead, { drawn_m: [lead_m], moving_m: lead_m });
    }
    function draw(pen, snapped) {
      const copies = structuredClone(things);
      for (const copy of copies) shift(copy, minus(snapped.point_m, lead_m));
      trace(
        pen,
        attached.map(({ thing }) => outlineOf(stretch(structuredClone(thing), minus(snapped.point_m, lead_m)))),
        null,
        pen.palette.chosen,
        2,
      );
      drawThings(pen, copies, pen.palette.chosen);
      drawSnap(pen, snapped);
    }
    return dragOf(aim, draw, ({ point_m }) => {
      editor.select(selection);
      const by_m = minus(point_m, lead_m);
      editor.edit("Move", (values) => {
        for (const thing of editor.selectedIn(values)) shift(thing, by_m);
        for (const { key, index } of attached) stretch(values[key][index], by_m);
        for (const polygon_m of ringsIn(values, editor)) stretch({ polygon_m }, by_m);
      });
    });
  }

  function lasso(from_m) {
    const aim = ({ point_m }) => boxAround([from_m, point_m]);
    const draw = (pen, [min_m, max_m]) =>
      pen.box(pen.view.rectangle({ min_m, max_m }), 2, faded(pen.palette.chosen, 0.07), pen.palette.chosen, 1, [4, 4]);
    return dragOf(aim, draw, ([low_m, high_m]) => {
      const isWithin = (corner_m) =>
        [0, 1].every((axis) => low_m[axis] <= corner_m[axis] && corner_m[axis] <= high_m[axis]);
      editor.select(thingsOn(editor).filter(({ thing }) => cornersOf(thing).every(isWithin)));
    });
  }

  return {
    label: "Select",
    shortcut: "v",
    icon: "m5 3.5 10.5 6.5-4.8 1.2L8.5 16z",
    hint: () =>
      editor.selection.length
        ? "Drag it or its handles. Delete removes it."
        : "Click to select, and Shift-drag to select many. Drag to pan.",
    reset: () => void (preview = null),
    tap(pointer) {
      const found = thingAt(editor, pointer);
      const others = pointer.isAdding ? editor.selection.filter((each) => !found || !isSame(found)(each)) : [];
      editor.select(
        found && (!pointer.isAdding || others.length === editor.selection.length) ? [...others, found] : others,
      );
    },
    grab(pointer) {
      const { point_m, reach_m, isAdding } = pointer;
      const [first, second] = editor.selected;
      if (isAdding) return lasso(point_m);
      if (isTurnable(first) && !second && distance(turnHandleOf(first, editor.canvas.view), point_m) < reach_m)
        return turn(first);
      const handle = least(handlesOf(editor), (each) => distance(each.point_m, point_m), reach_m);
      if (handle) return reshape(handle);
      // Only anchors move before they are selected, so that a drag across rooms pans.
      const found = thingAt(editor, pointer);
      return found && (found.key === "anchors" || editor.selection.some(isSame(found))) ? move(found, point_m) : null;
    },
    draw(pen, pointer) {
      if (preview) return preview(pen);
      const hovered = pointer && thingAt(editor, pointer);
      if (hovered && hovered.key !== "zones") drawThings(pen, [hovered.thing], faded(pen.palette.chosen, 0.45));
      for (const { point_m, after } of handlesOf(editor)) drawHandle(pen, point_m, after === undefined ? 4.5 : 2.5);
      if (editor.selected.length === 1 && isTurnable(editor.selected[0])) drawTurnHandle(pen, editor.selected[0]);
    },
  };
}

/** Pick out entries of the site file in a colour. */
export function drawThings(pen, things, colour) {
  const {
    anchors = [],
    zones = [],
    lines = [],
  } = Object.groupBy(things, (thing) => (thing.position_m ? "anchors" : thing.polygon_m ? "zones" : "lines"));
  trace(pen, zones.map(outlineOf), faded(pen.palette.chosen, 0.07), colour, 2);
  trace(pen, lines.map(outlineOf), null, colour, 3.5);
  for (const { position_m } of anchors)
    pen.circle(...onScreen(pen, position_m), 13, faded(pen.palette.chosen, 0.12), colour, 2);
}

function drawTurnHandle(pen, anchor) {
  const handle_m = turnHandleOf(anchor, pen.view);
  trace(pen, [[between(anchor.position_m, handle_m, 13 / TURN_HANDLE_PX), handle_m]], null, pen.palette.chosen, 1.75);
  drawHandle(pen, handle_m);
}
