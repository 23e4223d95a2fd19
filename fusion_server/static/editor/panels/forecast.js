// The error to expect everywhere, as a layer and a list, and proposals of where anchors go.

import { faded } from "../../map/palette.js";
import { button, group, line, note, numberField, part, row, segments } from "../form.js";

/** Bands of mean error: the upper limit of each, its colour and its opacity. The last is for places with no fix. */
const BANDS = [
  { to_m: 0.25, colour: "#1f9d8b", alpha: 0.42, label: "under 0.25 m" },
  { to_m: 0.5, colour: "#8fc93a", alpha: 0.42, label: "0.25 to 0.5 m" },
  { to_m: 1, colour: "#f2c230", alpha: 0.45, label: "0.5 to 1 m" },
  { to_m: Infinity, colour: "#ec7a2c", alpha: 0.5, label: "over 1 m" },
  { to_m: NaN, colour: "#c2274b", alpha: 0.55, label: "no fix" },
];
/** A forecast waits until the drawing has been still for this long. */
const PAUSE_MS = 300;

const bandOf = (error_m) => (error_m === null ? BANDS.at(-1) : BANDS.find(({ to_m }) => error_m < to_m));
const metres = (length_m) => (length_m === null ? "no fix" : `${length_m.toFixed(2)} m`);

export function forecast(editor) {
  /** `expected` is the forecast of the values `askedFor`, or of earlier ones while the answer is on its way. */
  let [expected, askedFor, problem, timer] = [null, null, "", null];
  const wanted = { by: "count", count: 4, p95_m: 1, keep: true };
  let [isProposing, answeredFor] = [false, null];
  const isOutdated = () => answeredFor !== editor.values;

  function follow() {
    if (editor.panel?.name !== "forecast" || askedFor === editor.values) return;
    const values = (askedFor = editor.values);
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const answer = await editor.call("editor/forecast", { json: { values } }).catch((error) => error);
      if (values !== askedFor) return;
      answeredFor = values;
      [expected, problem] = answer instanceof Error ? [null, answer.message] : [answer, ""];
      editor.refresh();
    }, PAUSE_MS);
  }

  async function propose() {
    isProposing = true;
    editor.refresh();
    await editor.attempt(async () => {
      const { by, keep } = wanted;
      const tables = await editor.call("editor/proposal", { json: { values: editor.values, keep, [by]: wanted[by] } });
      if (!tables.length) return editor.say("The present anchors already reach that.");
      editor.edit(`Propose ${tables.length} anchors`, (values) => {
        // They are not yet mounted, let alone measured.
        values.anchors = [...(keep ? values.anchors : []), ...tables.map((table) => ({ ...table, surveyed: false }))];
      });
    });
    isProposing = false;
    editor.refresh();
  }

  const set =
    (key, clean = (value) => value) =>
    (value) => {
      wanted[key] = clean(value);
      editor.refresh();
    };

  function render() {
    if (!editor.values.anchors?.length)
      return group("Forecast", note("Place one anchor first: proposals copy its hardware and height."));
    const zones = expected?.zones.filter(({ name }) => editor.floor.zones.some((zone) => zone.name === name)) ?? [];
    const floors = expected?.floors.length > 1 ? expected.floors : [];
    const listed = (parts) =>
      part("div", isOutdated() ? "outdated" : "", { ariaBusy: isOutdated() }, parts.map(figures));
    return [
      group(
        "Error of single fixes",
        part("div", "", { role: "status" }, isOutdated() ? note("Working it out…") : problem && note(problem, "bad")),
        expected && listed([{ ...expected, name: "The whole site" }, ...floors]),
        part("div", "line", { style: "flex-wrap: wrap" }, BANDS.map(swatch)),
      ),
      group(
        "Propose anchors",
        segments(
          "Given",
          wanted.by,
          [
            ["count", "A number"],
            ["p95_m", "A target"],
          ],
          set("by"),
        ),
        wanted.by === "count"
          ? numberField("Anchors", wanted.count, set("count", Math.ceil), { above: 0 })
          : numberField("95% of errors within (m)", wanted.p95_m, set("p95_m"), { above: 0 }),
        segments(
          "Present anchors",
          wanted.keep,
          [
            [true, "Keep"],
            [false, "Replace"],
          ],
          set("keep"),
        ),
        !wanted.keep &&
          note(
            "Proposed anchors are rough. Once they are saved in place of the present ones, no tag is located until they are mounted and measured.",
            "warn",
          ),
        line(button(isProposing ? "Planning…" : "Propose", propose, { kind: "primary", disabled: isProposing })),
      ),
      zones.length > 0 && group("Zones on this floor", listed(zones)),
    ];
  }

  editor.addPanel({ name: "forecast", label: "Forecast", opened: follow, render });
  editor.onChange(follow);
  editor.addLayer((pen) => {
    const map_m = editor.panel.name === "forecast" && expected?.maps_m[editor.floor.name ?? ""];
    if (!map_m) return;
    pen.context.globalAlpha = isOutdated() ? 0.35 : 1;
    pen.context.drawImage(pictureOf(map_m), ...pen.view.rectangle(expected));
    pen.context.globalAlpha = 1;
  });
}

function figures({ name, mean_m, p95_m, no_fix_share }) {
  const parts = [
    p95_m !== null && `95% within ${metres(p95_m)}`,
    no_fix_share > 0 && `no fix in ${Math.ceil(100 * no_fix_share)}%`,
  ];
  return row({ title: name, subtitle: parts.filter(Boolean).join(", "), end: metres(mean_m) });
}

function swatch({ colour, alpha, label }) {
  return part(
    "span",
    "note",
    {
      style: `flex: none; padding: 1px 7px; border-radius: 5px; color: var(--ink); background: ${faded(colour, alpha)}`,
    },
    label,
  );
}

const pictures = new WeakMap();

/** One pixel to a cell. The rows of `map_m` run from the bottom. */
function pictureOf(map_m) {
  if (!pictures.has(map_m)) {
    const canvas = new OffscreenCanvas(map_m[0].length, map_m.length);
    const context = canvas.getContext("2d");
    map_m.toReversed().forEach((cells_m, y) =>
      cells_m.forEach((error_m, x) => {
        if (error_m < 0) return; // The floor does not reach there.
        context.fillStyle = faded(bandOf(error_m).colour, bandOf(error_m).alpha);
        context.fillRect(x, y, 1, 1);
      }),
    );
    pictures.set(map_m, canvas);
  }
  return pictures.get(map_m);
}
