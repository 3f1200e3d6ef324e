// The matrix of lone pairs. The server shrinks any window of it to a size that can be drawn.

import { address, go, here } from "./address.js";
import { h, redraw, remembering } from "./dom.js";
import { faultIndex } from "./faults.js";
import { naturally, shortener, unitOf, whole } from "./format.js";
import {
  button,
  choice,
  chooser,
  faint,
  hostLink,
  link,
  loaded,
  overlay,
  railChooser,
} from "./parts.js";
import { use, useHealth, versionOf, viewPath } from "./server.js";

const PIXELS = 1024;
const MOST_LABELS = 24;
const LEAST_SPAN = 8;
const ZOOM = 4;

// As in the report: lightness rises evenly, and light is good.
const INKS = [
  "#00204d",
  "#0b2d64",
  "#243d6b",
  "#3c4c6c",
  "#525b6d",
  "#656b70",
  "#787b78",
  "#8d8c78",
  "#a29d75",
  "#b9af6f",
  "#d1c265",
  "#e8d557",
  "#fde945",
];
const [UNKNOWN, ALERT, JOB] = ["#e8ebef", "#d55e00", "#0072b2"];

/** The square under the pointer or the keyboard, in the map that it was in.
 * @type {{map?: HeatMap, row: number, column: number}} */
let cursor = { row: 0, column: 0 };

/** @param {HeatMap} map @param {number} at */
function shadeOf(map, at) {
  const value = map.values[at];
  if (value === null) return -1;
  const shade = Math.round((value / (map.highest || 1)) * (INKS.length - 1));
  return map.metric === "bandwidth" ? shade : INKS.length - 1 - shade;
}

/** The squares along one edge that have any of these hosts.
 * @param {HeatMap} map @param {number} first @param {{has: (name: string) => boolean}} hosts */
const blocksWith = (map, first, hosts) =>
  new Set(
    map.order
      .slice(first, first + map.span)
      .flatMap((host, at) =>
        hosts.has(map.names[host]) ? [Math.floor(at / map.hosts_per_block)] : [],
      ),
  );

const paint = remembering(
  (
    /** @type {HTMLCanvasElement} */ canvas,
    /** @type {HeatMap} */ map,
    /** @type {Map<string, Fault>} */ faults,
    /** @type {Map<string, Fault>} */ weakGroups,
    /** @type {string[] | undefined} */ job,
  ) => {
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const cell = PIXELS / map.side;
    /** @param {number} at */
    const edge = (at) => Math.round(at * cell);
    const [jobRows, jobColumns] = [map.row, map.column].map((first) =>
      blocksWith(map, first, new Set(job)),
    );
    pen.clearRect(0, 0, PIXELS, PIXELS);
    for (let at = 0; at < map.values.length; at++) {
      const [row, column, shade] = [Math.floor(at / map.side), at % map.side, shadeOf(map, at)];
      const origin = map.origin_names[map.origins[at]];
      if (map.from[at] < 0) continue;
      pen.globalAlpha = job && !(jobRows.has(row) && jobColumns.has(column)) ? 0.5 : 1;
      pen.fillStyle = INKS[shade] ?? (origin === "unreachable" ? ALERT : UNKNOWN);
      pen.fillRect(
        edge(column),
        edge(row),
        edge(column + 1) - edge(column),
        edge(row + 1) - edge(row),
      );
      if (origin !== "measured" && origin !== "imported") continue;
      const dot = Math.max(cell / 8, 2);
      pen.fillStyle = shade > INKS.length / 2 ? "#0009" : "#fffc";
      pen.fillRect((column + 0.5) * cell - dot / 2, (row + 0.5) * cell - dot / 2, dot, dot);
    }
    pen.globalAlpha = 1;
    const scale = cell / map.hosts_per_block;
    for (const weak of [false, true]) {
      [pen.strokeStyle, pen.lineWidth] = weak ? [ALERT, 7] : ["#000", 4];
      for (const { name, first, size } of map.groups) {
        if (weakGroups.has(name) === weak && (weak || size * scale >= 12))
          pen.strokeRect(
            (first - map.column) * scale,
            (first - map.row) * scale,
            size * scale,
            size * scale,
          );
      }
    }
    /** @param {Set<number>} rows @param {Set<number>} columns @param {string} ink @param {number} side */
    const mark = (rows, columns, ink, side) => {
      pen.fillStyle = ink;
      for (const row of rows) pen.fillRect(side, row * cell, 12, cell);
      for (const column of columns) pen.fillRect(column * cell, side, cell, 12);
    };
    mark(jobRows, jobColumns, JOB, PIXELS - 12);
    mark(blocksWith(map, map.row, faults), blocksWith(map, map.column, faults), ALERT, 0);
  },
);

/** Changes the window by a factor, around a square. @param {HeatMap} map @param {number} factor @param {{row: number, column: number}} around */
function zoom(map, factor, around) {
  const span = Math.min(Math.max(Math.round(map.span / factor), LEAST_SPAN), map.order.length);
  /** @param {number} first @param {number} block */
  const start = (first, block) =>
    Math.max(Math.round(first + (block + 0.5) * map.hosts_per_block - span / 2), 0);
  if (span !== map.span)
    go({
      group: "",
      span,
      row: start(map.row, around.row),
      column: start(map.column, around.column),
    });
}

/** @param {HeatMap} map @param {number} row @param {number} column */
function point(map, row, column) {
  /** @param {number} at */
  const within = (at) => Math.min(Math.max(Math.floor(at), 0), map.side - 1);
  cursor = { map, row: within(row), column: within(column) };
  redraw();
}

/** @param {HeatMap} map */
const middle = (map) => ({ row: (map.side - 1) / 2, column: (map.side - 1) / 2 });

/** @param {HeatMap | undefined} map @param {KeyboardEvent} event */
function press(map, event) {
  if (!map || event.ctrlKey || event.metaKey || event.altKey) return;
  /** @type {Record<string, number[] | undefined>} */
  const steps = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
  const step = steps[event.key];
  const at = cursor.map === map ? cursor : { row: 0, column: 0 };
  if (step) point(map, at.row + step[0], at.column + step[1]);
  else if (event.key === "Enter" || event.key === "+") zoom(map, ZOOM, at);
  else if (event.key === "-") zoom(map, 1 / ZOOM, middle(map));
  else return;
  event.preventDefault();
}

/** @param {HeatMap} map */
function readout(map) {
  if (cursor.map !== map)
    return "Point at a square, or use the arrow keys. A click or Enter zooms in.";
  const at = cursor.row * map.side + cursor.column;
  if (map.from[at] < 0) return "A host and itself.";
  const value = map.values[at];
  return [
    hostLink(map.names[map.from[at]]),
    " to ",
    hostLink(map.names[map.to[at]]),
    ": ",
    value !== null && [h("strong", null, unitOf(map.metric)(value)), ", "],
    map.origin_names[map.origins[at]],
    map.hosts_per_block > 1 && `; the worst of ${map.hosts_per_block} × ${map.hosts_per_block}`,
  ];
}

const groupChoices = remembering((/** @type {HeatMap | undefined} */ map) =>
  (map?.groups ?? [])
    .map(({ name }) => name)
    .sort(naturally)
    .map((name) => choice(name)),
);

const shortenerOf = remembering(shortener);

/** @param {HeatMap} map @param {number} first @param {string} edge */
function labels(map, first, edge) {
  const every = Math.ceil(map.side / MOST_LABELS);
  return h(
    `div.${edge}`,
    { "aria-hidden": "true" },
    Array.from({ length: Math.ceil(map.side / every) }, (_, i) => {
      const name = map.names[map.order[first + i * every * map.hosts_per_block]];
      return h(
        "span",
        {
          title: name,
          style: { [edge === "rows" ? "top" : "left"]: `${(100 * (i * every + 0.5)) / map.side}%` },
        },
        shortenerOf(map.names)(name),
      );
    }),
  );
}

/** @param {HeatMap} map @param {Health} health @param {string[] | undefined} job */
function picture(map, health, job) {
  const { hosts, groups } = faultIndex(health);
  /** @param {MouseEvent & {target: HTMLElement}} event */
  const onpointermove = ({ offsetX, offsetY, target }) =>
    point(
      map,
      (offsetY / target.clientHeight) * map.side,
      (offsetX / target.clientWidth) * map.side,
    );
  /** A finger cannot hover, so its tap reads a square, and the buttons zoom. @param {PointerEvent & {target: HTMLElement}} event */
  const onpointerup = (event) => {
    onpointermove(event);
    if (event.pointerType === "mouse" && event.button === 0) zoom(map, ZOOM, cursor);
  };
  /** @param {number} blocks */
  const share = (blocks) => `${(100 * blocks) / map.side}%`;
  return h(
    "div.heat",
    null,
    labels(map, map.column, "columns"),
    labels(map, map.row, "rows"),
    h(
      "div.squares",
      null,
      h("canvas", {
        width: PIXELS,
        height: PIXELS,
        onpointermove,
        onpointerup,
        paint: (/** @type {HTMLCanvasElement} */ canvas) => paint(canvas, map, hosts, groups, job),
      }),
      cursor.map === map &&
        h("div.cursor", {
          style: {
            top: share(cursor.row),
            left: share(cursor.column),
            width: share(1),
            height: share(1),
          },
        }),
    ),
  );
}

/** @param {HeatMap} map */
function legend(map) {
  const unit = unitOf(map.metric);
  const ends = map.metric === "bandwidth" ? ["0", unit(map.highest)] : [unit(map.highest), "0"];
  /** @param {string} background @param {string} text */
  const key = (background, text) =>
    h("li", null, h("span.swatch", { style: { background } }), text);
  return [
    h(
      "ul.legend",
      null,
      h(
        "li",
        null,
        ends[0],
        h("span.swatch.scale", { style: { background: `linear-gradient(to right, ${INKS})` } }),
        ends[1],
      ),
      key(UNKNOWN, "unknown"),
      key(ALERT, "unreachable; as a mark or an outline, at fault"),
      address.job && key(JOB, "the job's hosts"),
    ),
    faint(
      `Rows send and columns receive: ${whole(map.span)} of ${whole(map.order.length)} hosts. A dot marks a measured or imported pair, and an outline a group behind one link.`,
    ),
  ];
}

/** @param {Cluster} cluster @param {Health} health */
function explorer(cluster, health) {
  if (health.metrics.length === 0) return h("p", null, "No pair is known.");
  /** @param {Changes} window @returns {Answer<HeatMap>} */
  const useMap = (window) =>
    use(
      viewPath(cluster, "heat-map", {
        metric: address.metric ?? health.metrics[0],
        sample_rail: address.rail,
        ...window,
      }),
      versionOf(cluster),
    );
  const all = useMap({});
  const group = all.data?.groups.find(({ name }) => name === address.group);
  const answer = group
    ? useMap({ row: group.first, column: group.first, span: group.size })
    : useMap({ row: address.row, column: address.column, span: address.span });
  const map = answer.data;
  const { job, control } = overlay(cluster);
  const unzoomed = { group: "", row: "", column: "", span: "" };
  return [
    h(
      "div.controls",
      null,
      chooser(
        "Metric",
        "metric",
        health.metrics.map((metric) => choice(metric)),
      ),
      railChooser(health.rails, "the slowest"),
      chooser("Group", "group", [["", "all"], ...groupChoices(all.data)], unzoomed),
      control,
      button("Zoom in", () => map && zoom(map, ZOOM, cursor.map === map ? cursor : middle(map))),
      button("Zoom out", () => map && zoom(map, 1 / ZOOM, middle(map))),
      map && map.span < map.order.length && link(here(unzoomed), "All hosts"),
    ),
    h("p", { id: "readout", role: "status" }, map && readout(map)),
    h(
      "div",
      {
        id: "map",
        tabindex: 0,
        role: "application",
        "aria-label": "Heat map. Arrow keys move, Enter zooms in and minus zooms out.",
        onkeydown: (/** @type {KeyboardEvent} */ event) => press(map, event),
      },
      loaded(answer, (data) => picture(data, health, job?.hosts)),
    ),
    map && legend(map),
  ];
}

/** @param {Scope} scope */
export const heatMapView = ({ cluster }) =>
  h(
    "section.card",
    null,
    loaded(useHealth(cluster), (health) => explorer(cluster, health)),
  );
