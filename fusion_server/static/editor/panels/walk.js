// Calibrating on foot: carry a tag through the rooms, say "I am here" at known points, and save what that gives.

import { faded } from "../../map/palette.js";
import { ask, button, choiceField, group, line, note, numberField, row } from "../form.js";
import { sync } from "../saving.js";
import { drawTip, onScreen, trace } from "../sketch.js";

const POLL_MS = 1000;
/** An anchor with fewer reports than this has hardly heard the tag. */
const ENOUGH_REPORTS = 100;

const count = (number, thing) => `${number} ${thing}${number === 1 ? "" : "s"}`;
const sentence = (words) => `${words[0].toUpperCase()}${words.slice(1)}.`;
const failure = (walk) => walk.problem && note(sentence(walk.problem), "bad");

export function walkPanel(editor) {
  if (!editor.live) return;
  /** The server holds the walk, so it outlasts a reload or a locked phone. */
  let walk = null;
  let [tags, tag, spot_m, height_m, isBusy, timer, requests] = [[], null, null, null, false, null, 0];

  const isOpen = () => editor.panel?.name === "walk";
  const isOnFloor = ([, , z_m]) => z_m >= editor.floor.level_m && z_m < editor.floor.ceiling_m;

  function usualHeight_m() {
    const [low_m, high_m] = editor.values.area.tag_height_m ?? [1, 1];
    return (low_m + high_m) / 2;
  }

  async function poll() {
    clearTimeout(timer);
    if (!isOpen()) return;
    const before = requests;
    try {
      const state = await editor.call("editor/walk");
      if (state.stage === "none") tags = await heardTags();
      if (requests === before && !isBusy) walk = state;
      editor.refresh();
    } catch (error) {
      editor.say(error.message, true);
    }
    clearTimeout(timer);
    timer = setTimeout(poll, POLL_MS);
  }

  /** A tag that only unplaced anchors hear has no position, so both lists count. */
  async function heardTags() {
    const lists = await Promise.all([editor.call("tags"), editor.call("heard")]);
    /** @type {[string, string][]} */
    const named = lists.flatMap((list) => list.tags).map((each) => [each.tag, each.name || each.tag]);
    return [...new Map(named.reverse())].sort(([, a], [, b]) => a.localeCompare(b));
  }

  async function request(action, json = {}, then = () => {}) {
    [isBusy, requests] = [true, requests + 1];
    editor.refresh();
    await editor.attempt(async () => {
      walk = await editor.call(`editor/walk/${action}`, { json });
      await then();
    });
    isBusy = false;
    editor.refresh();
  }

  const action = (label, onclick, kind = "", disabled = false) =>
    button(label, onclick, { kind, disabled: disabled || isBusy });
  const unsaved = () => editor.draft.isDirty && note("Save your changes first: a walk uses the saved site.", "warn");

  async function discard() {
    if (await ask("Abandon the walk?", "Its recording is kept nowhere else.", { yes: "Abandon it" }))
      request("discard");
  }

  function here() {
    const level_m = editor.values.floors?.length ? editor.floor.level_m : 0;
    request("here", { position_m: [...spot_m, level_m + (height_m ?? usualHeight_m())] }, () => (spot_m = null));
  }

  function save() {
    request("save", {}, async () => {
      await sync(editor);
      editor.say("The calibration is saved, and in use.");
    });
  }

  function renderStart() {
    const rough = (editor.values.anchors ?? []).filter(({ surveyed }) => surveyed === false).length;
    tag ??= tags[0]?.[0];
    return group(
      "Calibrate on foot",
      note(
        rough
          ? `Carry a tag through every room, to place ${count(rough, "rough anchor")}.`
          : "Carry a tag around, and mark where you stand, to calibrate the anchors.",
      ),
      tags.length ? choiceField("Tag", tag, tags, (chosen) => (tag = chosen)) : note("No tag is heard yet.", "warn"),
      unsaved(),
      line(action("Start", () => request("start", { tag }), "primary", !tag || editor.draft.isDirty)),
    );
  }

  function renderRecording() {
    const anchors = editor.values.anchors ?? [];
    const wanting = anchors.filter(({ id }) => (walk.reports[id] ?? 0) < ENOUGH_REPORTS);
    const isStanding = walk.stand_s > 0;
    const last = walk.points.at(-1);
    return [
      group(
        `Recording ${walk.tag}`,
        failure(walk),
        walk.is_full && note("The recording is full. Calibrate now.", "warn"),
        isStanding
          ? note(`Stay there for ${Math.ceil(walk.stand_s)} s more.`, "warn")
          : note("Walk through every room. To survey, tap where you stand."),
        last && !isStanding && !last.reports && note("No anchor heard the tag at the last point.", "bad"),
        line(
          action("I am here", here, spot_m ? "primary" : "", !spot_m || isStanding),
          action("Calibrate", () => request("fit"), spot_m ? "" : "primary", isStanding || editor.draft.isDirty),
          action("Abandon", discard, "danger"),
        ),
        unsaved(),
        row({
          mark: wanting.length ? "stale" : "done",
          title: "Anchors that heard enough",
          end: `${anchors.length - wanting.length} of ${anchors.length}`,
        }),
        row({
          mark: last ? "done" : "none",
          title: "Surveyed points",
          subtitle: "Three or more measure the error",
          end: `${walk.points.length}`,
        }),
        line(numberField("Tag's height, m", height_m ?? usualHeight_m(), (value) => (height_m = value), { above: 0 })),
        last && line(action("Take the last point back", () => request("not-here"))),
      ),
      wanting.length > 0 &&
        group(
          "Walk to these",
          wanting.map((anchor) => anchorRow(anchor, "stale", count(walk.reports[anchor.id] ?? 0, "report"))),
        ),
    ];
  }

  function anchorRow({ id, position_m }, mark, subtitle) {
    function onclick() {
      const floor = editor.floors.findLast(({ level_m }) => level_m < position_m[2]);
      if (floor) editor.showFloor(floor.name);
      editor.canvas.reveal([position_m.slice(0, 2)]);
    }
    return row({ mark, title: id, subtitle, onclick });
  }

  function renderReport({ measure, before, after, anchors, notes, has_changes }) {
    const figures = (title, { error_m, answered }) =>
      row({
        title,
        subtitle: `${Math.round(100 * answered)}% of packets get a position`,
        end: error_m === null ? "none" : `${error_m.toFixed(2)} m`,
      });
    const advised = anchors.filter(({ advice }) => advice);
    return [
      group(
        measure === "points" ? "Mean error at your points" : "Typical 95% radius along the walk",
        figures("Before", before),
        figures("After", after),
        !has_changes && note("Nothing that was tried improves on the site as it is."),
        line(
          action("Use it", save, "primary", !has_changes || editor.draft.isDirty),
          action("Walk more", () => request("resume")),
          action("Abandon", discard, "danger"),
        ),
        unsaved(),
        notes.map((text) => note(text, "warn")),
      ),
      advised.length > 0 &&
        group(
          "Where to walk more",
          advised.map(({ id, advice }) => note(`${id}: ${advice}.`)),
        ),
      anchors.length > 0 &&
        group(
          "Anchors",
          anchors.map((anchor) => anchorRow(anchor, anchor.placed ? "done" : "rough", anchor.sureness)),
        ),
    ];
  }

  function render() {
    if (!walk) return group("Calibrate on foot", note("Asking the server…"));
    if (walk.stage === "none") return renderStart();
    if (walk.stage === "recording") return renderRecording();
    if (walk.stage === "fitted") return renderReport(walk.report);
    if (walk.stage === "fitting")
      return group(
        "Calibrating",
        note("This takes up to a few minutes. Positions go on meanwhile."),
        line(action("Abandon", discard, "danger")),
      );
    return group(
      "No result",
      failure(walk),
      line(
        action("Walk more", () => request("resume"), "primary"),
        action("Abandon", discard, "danger"),
      ),
    );
  }

  /** Draw the surveyed points, the chosen spot, and where each placed anchor moves to. */
  function draw(pen) {
    if (!isOpen() || !walk || walk.stage === "none") return;
    const { palette } = pen;
    for (const { position_m } of walk.points.filter((point) => isOnFloor(point.position_m))) {
      pen.circle(...onScreen(pen, position_m), 5, palette.tag, palette.floor, 1.5);
    }
    for (const { id, position_m } of walk.report?.anchors.filter((anchor) => anchor.placed) ?? []) {
      const clicked = editor.floor.anchors.find((anchor) => anchor.id === id);
      if (!clicked) continue;
      trace(pen, [[clicked.position_m, position_m]], null, palette.tag, 1.5, [3, 3]);
      pen.circle(...onScreen(pen, position_m), 6, palette.floor, palette.tag, 2.5);
    }
    if (spot_m && walk.stage === "recording") {
      pen.circle(...onScreen(pen, spot_m), 9, faded(palette.tag, 0.25), palette.tag, 2);
      drawTip(pen, spot_m.map((length_m) => length_m.toFixed(2)).join(", "), spot_m);
    }
  }

  const tool = {
    tap({ point_m }) {
      if (walk?.stage === "recording") spot_m = point_m.slice(0, 2);
      editor.refresh();
    },
  };
  editor.addPanel({ name: "walk", label: "Walk", opened: () => setTimeout(poll), tool, render });
  editor.addLayer(draw);
}
