// Shared links: a box for each switch with what is below it, or the planes of a torus.

import { address, here, to } from "./address.js";
import { h, remembering } from "./dom.js";
import { faultIndex } from "./faults.js";
import { counted, date, latency, linkRate, naturally, percent, rate, shortener } from "./format.js";
import {
  badge,
  choice,
  chooser,
  faint,
  link,
  loaded,
  meter,
  overlay,
  railChooser,
} from "./parts.js";
import { useFabric, useHealth } from "./server.js";

const A_SCREENFUL = 16;
const MOST_BOXES = 400;
const MOST_SQUARES = 2048;
const MOST_NAMED = 256;

/** @typedef {{link: Switch, parent?: Group, groups: Group[], own: number[], below: number[]}} Group */
/** @typedef {{fabric: Fabric, faults: ReturnType<typeof faultIndex>, places: Map<string, number>, job?: Placement}} Scene */

/** The switches that have hosts on a rail, or on any, under one top. Its own hosts have no switch. */
const treeOf = remembering(
  (/** @type {Fabric} */ fabric, /** @type {string | undefined} */ rail) => {
    /** @type {Group} */
    const top = { link: { name: "" }, groups: [], own: [], below: [] };
    /** @type {Group[]} */
    const all = [];
    for (const uplink of fabric.switches)
      all.push({
        link: uplink,
        parent: all[uplink.parent ?? -1] ?? top,
        groups: [],
        own: [],
        below: [],
      });
    /** @param {number[]} list @param {number} host */
    const add = (list, host) => list[list.length - 1] === host || list.push(host);
    fabric.parents.forEach((parent, port) => {
      if (rail !== undefined && port % fabric.rails !== Number(rail)) return;
      const host = Math.floor(port / fabric.rails);
      add((all[parent] ?? top).own, host);
      for (let /** @type {Group | undefined} */ at = all[parent] ?? top; at; at = at.parent)
        add(at.below, host);
    });
    for (const group of all) if (group.below.length > 0) group.parent?.groups.push(group);
    for (const { groups } of [top, ...all])
      groups.sort((a, b) => naturally(a.link.name, b.link.name));
    return { top, all };
  },
);

const shortenerOf = remembering(shortener);

/** @param {Scene} scene @param {number} host @param {boolean} named */
function hostMark({ fabric, faults, places }, host, named) {
  const name = fabric.names[host];
  const [fault, place] = [faults.hosts.get(name), places.get(name)];
  const title = [
    name,
    rate(fabric.gbit[host]),
    fault?.state,
    place !== undefined && `#${place} in the job`,
  ]
    .filter(Boolean)
    .join(", ");
  const kinds = [named ? "chip" : "square", fault && "at-fault", place !== undefined && "in-job"]
    .filter(Boolean)
    .join(" ");
  return h(
    "a",
    {
      class: kinds,
      href: to("host", { host: name }),
      title,
      "aria-label": !named && title,
      tabindex: !named && -1,
    },
    named && [
      place !== undefined && `#${place} `,
      shortenerOf(fabric.names)(name),
      fault && ` ${fault.state}`,
    ],
  );
}

/** @param {Scene} scene @param {Group} group @param {boolean} named */
const hostMarks = (scene, { own, link: { name } }, named) =>
  own.length > 0 &&
  h(
    "div.marks",
    null,
    own.slice(0, MOST_SQUARES).map((host) => hostMark(scene, host, named)),
    own.length > MOST_SQUARES &&
      link(to("hosts", { q: name }), `and ${own.length - MOST_SQUARES} more`),
  );

/** @param {Scene} scene @param {Group} group @returns {number} */
const weakBelow = (scene, { groups }) =>
  groups.reduce(
    (sum, group) =>
      sum + Number(scene.faults.groups.has(group.link.name)) + weakBelow(scene, group),
    0,
  );

/** @param {Scene} scene @param {Group} group */
const faultsBelow = (scene, group) =>
  group.below.filter((host) => scene.faults.hosts.has(scene.fabric.names[host])).length +
  weakBelow(scene, group);

/** Where there are more than a screen holds, those of the job or with a fault come first.
 * @param {Scene} scene @param {Group[]} groups */
function byUrgency(scene, groups) {
  if (groups.length <= A_SCREENFUL) return groups;
  const { fabric, faults, places } = scene;
  const inJob = groups.filter(({ below }) => below.some((host) => places.has(fabric.names[host])));
  const atFault = groups.filter(
    (group) => faults.groups.has(group.link.name) || faultsBelow(scene, group) > 0,
  );
  return [...new Set([...inJob, ...atFault, ...groups])];
}

/** @param {Switch} uplink */
const uplinkTip = ({ latency_us, members, confidence, measured_at }) =>
  [
    latency_us !== undefined && `adds ${latency(latency_us)}`,
    members && `hashed over ${members} links`,
    confidence !== undefined && `confidence ${percent(confidence)}`,
    measured_at && `measured ${date(measured_at)}`,
  ]
    .filter(Boolean)
    .join(", ");

/** @param {Scene} scene @param {Group} group @param {{depth: number, hosts: boolean, named: boolean}} detail @returns {Tree} */
function box(scene, group, detail) {
  const { fabric, faults, places, job } = scene;
  const { link: uplink, below } = group;
  const fault = faults.groups.get(uplink.name);
  const inside = faultsBelow(scene, group);
  const placed = below.filter((host) => places.has(fabric.names[host])).length;
  const busy = job?.uplinks?.find((load) => load.switch === uplink.name)?.busy_share;
  const inner = detail.depth > 0 ? byUrgency(scene, group.groups) : [];
  return h(
    "div.group",
    {
      class: [fault && "at-fault", inner.length > 0 && "parent"].filter(Boolean).join(" "),
      "data-name": uplink.name,
    },
    h(
      "div.head",
      null,
      h("a.name", { href: here({ group: uplink.name }) }, uplink.name),
      h("span.faint", null, counted(below.length, "host")),
      fault && badge("problem", "slow uplink"),
      inside > 0 && badge("problem", `${counted(inside, "fault")} below`),
      placed > 0 && badge("job", `${placed} in the job`),
      job?.bottleneck?.switch === uplink.name && badge("notice", "the job's bottleneck"),
    ),
    uplink.origin &&
      h(
        "div.faint",
        { title: uplinkTip(uplink) },
        `uplink ${linkRate(uplink)}`,
        address.group === uplink.name && `, ${uplinkTip(uplink)}`,
      ),
    fault && h("div", null, fault.text),
    typeof busy === "number" &&
      h("div.busy", null, meter(busy), `busy for ${percent(busy)} of the job's communication`),
    inner.length > 0 &&
      h(
        "div.groups",
        null,
        inner.map((child) => box(scene, child, { ...detail, depth: detail.depth - 1 })),
      ),
    detail.hosts && hostMarks(scene, group, detail.named),
  );
}

/** As many levels as stay quick to draw, and hosts if all levels do. @param {Group[]} groups */
function detailFor(groups) {
  let [depth, boxes, ports, level] = [-1, 0, 0, groups];
  for (; level.length > 0 && (depth < 1 || boxes + level.length <= MOST_BOXES); depth++) {
    boxes += level.length;
    ports += level.reduce((sum, { own }) => sum + own.length, 0);
    level = level.flatMap((group) => group.groups);
  }
  return { depth, hosts: ports <= MOST_SQUARES || boxes === 1, named: ports <= MOST_NAMED };
}

/** @param {Scene} scene */
function switches(scene) {
  const { top, all } = treeOf(scene.fabric, address.rail);
  const chosen = all.find((group) => group.link.name === address.group);
  if (address.group && !chosen)
    return h(
      "p",
      null,
      `This snapshot has no group ${address.group}. `,
      link(here({ group: "" }), "Show all"),
    );
  const trail = [];
  for (let at = chosen?.parent; at; at = at.parent)
    trail.unshift([link(here({ group: at.link.name }), at.link.name || "all"), " › "]);
  const shown = chosen ? [chosen] : top.groups;
  const detail = detailFor(shown);
  return [
    h(
      "p.names",
      null,
      chosen && [
        trail,
        chosen.link.name,
        " · ",
        link(to("hosts", { q: chosen.link.name }), "its hosts"),
        " · ",
        link(
          to("heat-map", { group: chosen.link.name, job: address.job, rail: address.rail }),
          "its heat map",
        ),
      ],
    ),
    h(
      "div.groups",
      null,
      shown.map((group) => box(scene, group, detail)),
    ),
    !chosen &&
      top.own.length > 0 && [
        h("h2", null, "With no known switch"),
        hostMarks(scene, top, top.own.length <= MOST_NAMED),
      ],
    faint("Each box is what shares one uplink. Choose a name to zoom into it."),
  ];
}

/** @param {Scene} scene @param {{size: number[], hosts: number[]}} torus */
function planes(scene, { size: [width, height, depth], hosts }) {
  const atOnce = Math.max(Math.floor((2 * MOST_SQUARES) / (width * height)), 1);
  const first = Math.min(Math.max(Math.floor(Number(address.plane)) || 0, 0), depth - 1);
  const starts = Array.from({ length: Math.ceil(depth / atOnce) }, (_, i) => choice(i * atOnce));
  return [
    h(
      "p",
      null,
      `A torus of ${width} × ${height} × ${depth}. X runs across and Y down. A round host is at fault.`,
    ),
    starts.length > 1 && h("div.controls", null, chooser("From Z", "plane", starts)),
    h(
      "div.planes",
      null,
      Array.from({ length: Math.min(atOnce, depth - first) }, (_, i) =>
        h(
          "figure",
          null,
          h("figcaption", null, `Z = ${first + i}`),
          h(
            "div.plane",
            { style: { gridTemplateColumns: `repeat(${width}, minmax(0, 16px))` } },
            hosts
              .slice((first + i) * width * height, (first + i + 1) * width * height)
              .map((host) => (host < 0 ? h("span") : hostMark(scene, host, false))),
          ),
        ),
      ),
    ),
  ];
}

/** @param {Scope} scope */
export function treeView({ cluster }) {
  const [health, fabric, { job, control }] = [
    useHealth(cluster),
    useFabric(cluster),
    overlay(cluster),
  ];
  return h(
    "section.card",
    { id: "tree" },
    h("div.controls", null, railChooser(fabric.data?.rails ?? 1, "all"), control),
    loaded(health, (known) =>
      loaded(fabric, (data) => {
        const scene = {
          fabric: data,
          faults: faultIndex(known),
          places: new Map(job?.hosts.map((name, place) => [name, place])),
          // Another snapshot's switches may have other names.
          job: job?.snapshot === known.snapshot ? job : undefined,
        };
        if (data.torus) return planes(scene, data.torus);
        return data.switches.length > 0
          ? switches(scene)
          : h(
              "p",
              null,
              "No wiring is known. netplace probe finds it, and netplace import reads it.",
            );
      }),
    ),
  );
}
