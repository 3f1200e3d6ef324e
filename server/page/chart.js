// Rates over time. Labels are HTML beside the drawing, so they keep their size on a phone.

import { h } from "./dom.js";
import { date, unitOf } from "./format.js";
import { faint } from "./parts.js";

const STYLES = 8;

/** A round number that is at least `value`, with round halves. @param {number} value */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return power * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** @param {Line[]} lines @param {Moment[]} moments */
function chart(lines, moments) {
  const unit = unitOf(lines[0].metric);
  const top = ceiling(Math.max(...lines.flatMap((line) => line.values.map((value) => value ?? 0))));
  const times = moments.map(({ created }) => Date.parse(created));
  const inOrder =
    times[0] < times[times.length - 1] && times.every((time, i) => i === 0 || time >= times[i - 1]);
  const along = inOrder ? times : times.map((_, i) => i);
  const x = along.map((at) => (100 * (at - along[0])) / (along[along.length - 1] - along[0]));
  const paths = lines.map(({ values }, i) => {
    const points = values.map(
      (value, at) => value !== null && `${x[at]} ${100 - (100 * value) / top}`,
    );
    const line = points
      .map((point, at) => (point ? `${points[at - 1] ? "L" : "M"}${point}` : ""))
      .join("");
    const dots = points.map((point) => (point ? `M${point}h0.001` : "")).join("");
    return h(
      "g",
      { class: `line${i % STYLES}` },
      h("path", { d: line }),
      h("path.dots", { d: dots }),
    );
  });
  const tips = moments.map(({ created }, at) => {
    const [left, right] = [(x[at] + (x[at - 1] ?? 0)) / 2, (x[at] + (x[at + 1] ?? 100)) / 2];
    const text = [
      date(created),
      ...lines.map(({ name, values }) => `${name}: ${unit(values[at])}`),
    ].join("\n");
    return h("rect", { x: left, width: right - left, height: 100 }, h("title", null, text));
  });
  const legend = lines.map(({ name, values }, i) =>
    h(
      "li",
      null,
      h(
        "svg",
        { class: `line${i % STYLES}`, viewBox: "0 0 24 8", "aria-hidden": "true" },
        h("path", { d: "M0 4h24" }),
      ),
      `${name}: ${unit(values[values.length - 1])}`,
    ),
  );
  return h(
    "figure.chart",
    null,
    h("figcaption", null, lines[0].chart),
    h(
      "div.y",
      null,
      [top, top / 2].map((value) => h("span", null, unit(value))),
      h("span", null, "0"),
    ),
    h(
      "svg.plot",
      {
        viewBox: "0 0 100 100",
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": `${lines[0].chart} over time`,
      },
      h("path.rule", { d: "M0 0h100M0 50h100M0 100h100" }),
      paths,
      tips,
    ),
    h(
      "div.x",
      null,
      [moments[0], moments[moments.length - 1]].map(({ created }) =>
        h("span", null, date(created)),
      ),
    ),
    h("ul.legend", null, legend),
  );
}

/** @param {Health} health */
export function charts({ lines, moments }) {
  if (moments.length < 2)
    return faint("There is one snapshot so far. netplace check adds one each time that it runs.");
  if (lines.length === 0) return faint("No rate is known.");
  const titles = [...new Set(lines.map((line) => line.chart))];
  return h(
    "div.charts",
    null,
    titles.map((title) =>
      chart(
        lines.filter((line) => line.chart === title),
        moments,
      ),
    ),
  );
}
