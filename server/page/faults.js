// Faults and findings, as several views show them.

import { to } from "./address.js";
import { h, remembering } from "./dom.js";
import { counted, date, percent } from "./format.js";
import { badge, faint, hostLink, link, meter, paged, table, when } from "./parts.js";

/** @param {Health | undefined} health */
export const lasting = (health) => health?.faults.filter((fault) => !fault.ended) ?? [];

/** The lasting faults of hosts and of uplinks, by name. */
export const faultIndex = remembering((/** @type {Health | undefined} */ health) => ({
  hosts: new Map(
    lasting(health).flatMap((fault) => (fault.kind === "host" ? [[fault.hosts[0], fault]] : [])),
  ),
  groups: new Map(lasting(health).flatMap((fault) => (fault.group ? [[fault.group, fault]] : []))),
}));

/** @param {Fault} fault */
export const faultBadge = ({ kind, state, ended }) =>
  badge(ended ? "plain" : "problem", `${state} ${kind}`);

/** @param {Fault} fault */
const where = ({ group, hosts }) =>
  group
    ? [link(to("tree", { group }), group), h("div.faint", null, counted(hosts.length, "host"))]
    : h(
        "span.names",
        null,
        hosts.map((host) => [hostLink(host), " "]),
      );

/** @param {Fault} fault */
const howMuch = ({ share }) => share !== undefined && [meter(share), `${percent(share)} of usual`];

/** @param {Fault} fault @param {Health} health */
function since({ began, absent, ended }, health) {
  const isNew = absent && !ended && began.snapshot === health.snapshot;
  const mark = isNew && [" ", badge("notice", "new")];

  // Draining a host measures nothing, so its snapshot has the date of the one before.
  if (absent?.created === began.created) return ["after ", when(began.created), mark];
  return [
    when(began.created),
    mark,
    h(
      "div.faint",
      null,
      absent ? `not there at ${date(absent.created)}` : "already in the oldest snapshot",
    ),
  ];
}

/** @param {Fault[]} faults @param {Health} health @param {boolean} dated whether history has been read */
export function faultTable(faults, health, dated) {
  const anyEnded = faults.some((fault) => fault.ended);
  const columns = [
    "Fault",
    "Where",
    "Evidence",
    "By how much",
    "Since",
    ...(anyEnded ? ["Gone by"] : []),
  ];
  return h(
    "div.faults",
    null,
    paged(faults, "faults", (shown) =>
      table(
        columns,
        shown.map((fault) => [
          faultBadge(fault),
          where(fault),
          fault.text,
          howMuch(fault),
          dated ? since(fault, health) : "…",
          ...(anyEnded ? [fault.ended ? when(fault.ended.created) : "still there"] : []),
        ]),
      ),
    ),
    health.more_pairs > 0 && faint(`${counted(health.more_pairs, "more pair")} are not listed.`),
  );
}

const SHOWN_AS_FAULTS = ["host", "pair", "uplink", "network-fine"];

/** @param {Diagnosis | undefined} diagnosis @param {boolean} asFaults */
export const findingsOf = (diagnosis, asFaults) =>
  (diagnosis?.layers ?? [])
    .flatMap((layer) => layer.findings)
    .filter(({ kind }) => SHOWN_AS_FAULTS.includes(kind) === asFaults);

/** @param {Finding[]} findings */
export const findingTable = (findings) =>
  table(
    ["Verdict", "Evidence", "Next step"],
    findings.map(({ verdict, evidence, cases, next_step }) => [
      badge(
        verdict === "problem" || verdict === "notice" || verdict === "fine" ? verdict : "plain",
        verdict,
      ),
      [
        evidence.map((line) => h("div", null, line)),
        cases > evidence.length && `and ${cases - evidence.length} more`,
      ],
      next_step,
    ]),
  );
