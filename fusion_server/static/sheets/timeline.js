// Charts of visits: a lane for each zone or tag, with its total.

import { drawing } from "../controls.js";
import { duration, element } from "../util.js";
import { link } from "./parts.js";

/** A lane's width in its own units, and the least of that which a visit gets, so that a short one shows. */
const [WIDTH, LEAST_WIDTH] = [1000, 2];
const HOUR = new Intl.DateTimeFormat([], { timeStyle: "short", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat([], { day: "numeric", month: "short" });

/** A lane is {title, colour, duration_s, choose}. Here its bar is as long as its total; the first is the longest. */
export function totalsChart(heading, lanes) {
  const rows = lanes.map((lane) => laneOf(lane, [[0, lane.duration_s / (lanes[0].duration_s || 1)]]));
  return element("section", "chart totals", element("h3", "", heading), ...rows);
}

/** Here each lane also has `visits`, which are drawn at their times in a period {start, end, days}. */
export function timeline(heading, lanes, period) {
  const share = (time_s) => (1000 * time_s - period.start) / (period.end - period.start);
  const bars = ({ visits }) => visits.map(({ start_s, duration_s }) => [share(start_s), share(start_s + duration_s)]);
  const ticks = ticksOf(period).map((date) => {
    const tick = element("span", "", (period.days === 1 ? HOUR : DAY).format(date));
    tick.style.left = `${100 * share(date.getTime() / 1000)}%`;
    return tick;
  });
  const axis = element("div", "lane axis", element("span"), element("div", "", ...ticks), element("span"));
  return element(
    "section",
    "chart",
    element("h3", "", heading),
    ...lanes.map((lane) => laneOf(lane, bars(lane))),
    axis,
  );
}

/** About four round times of the browser's calendar, whose days are not all 24 hours long. */
function ticksOf({ start, days }) {
  const step_h = days === 1 ? 6 : 24 * Math.ceil(days / 4);
  const at = (hours) => new Date(start.getFullYear(), start.getMonth(), start.getDate(), hours);
  return Array.from({ length: Math.ceil((24 * days) / step_h) }, (_, index) => at(index * step_h));
}

/** Each bar is [from, to], as shares of the lane. One path holds them all, since a month has thousands. */
function laneOf({ title, colour, duration_s, choose }, bars) {
  const box = ([from, to]) => `M${from * WIDTH} 0h${Math.max((to - from) * WIDTH, LEAST_WIDTH)}v1H${from * WIDTH}z`;
  const picture = drawing(`0 0 ${WIDTH} 1`, bars.map(box).join(""));
  picture.setAttribute("preserveAspectRatio", "none");
  picture.style.color = `var(--${colour})`;
  return element(
    "div",
    "lane",
    choose ? link(title, choose) : element("span", "link", title),
    picture,
    element("span", "", duration(duration_s)),
  );
}
