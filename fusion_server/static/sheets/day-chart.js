// A chart with a column for each day.

import { element, setText } from "../util.js";

const DATE = new Intl.DateTimeFormat([], { dateStyle: "medium", timeZone: "UTC" });
const dateText = (day) => DATE.format(new Date(day));

/** Each day is {day, value}, and `text` spells a value. Pointing at a column, or touching it, gives its figure. */
export function dayChart(heading, days, text) {
  const most = days.reduce((most, { value }) => Math.max(most, value), 0);
  const total = `${text(days.reduce((sum, { value }) => sum + value, 0))} in all`;
  const figure = element("strong", "", total);
  const columns = days.map(({ day, value }) => {
    const column = element("i");
    column.style.setProperty("--share", `${(100 * value) / most || 0}%`);
    column.onpointerenter = () => setText(figure, `${dateText(day)}: ${text(value)}`);
    return column;
  });
  const plot = element("div", days.length > 100 ? "columns dense" : "columns", ...columns);
  plot.onpointerleave = ({ pointerType }) => pointerType === "mouse" && setText(figure, total);
  const ends = (className, texts) => element("div", className, ...texts.map((each) => element("span", "", each)));
  return element(
    "section",
    "trend",
    element("h3", "", heading, element("br"), figure),
    ends("heights", [text(most), "0"]),
    plot,
    ends("times", [dateText(days[0].day), dateText(days.at(-1).day)]),
  );
}
