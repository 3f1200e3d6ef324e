// A cluster over time: its faults, its rates, its acceptance tests, its snapshots, and what changed.

import { acceptances } from "./acceptances.js";
import { address, here, query, to } from "./address.js";
import { charts } from "./chart.js";
import { h } from "./dom.js";
import { faultTable } from "./faults.js";
import { counted, whole } from "./format.js";
import {
  badge,
  card,
  facts,
  faint,
  hostList,
  link,
  loaded,
  noteList,
  paged,
  table,
  when,
} from "./parts.js";
import { apiPath, use, useHealth, versionOf } from "./server.js";

const SNAPSHOTS_A_PAGE = 20;

/** @param {Diff} diff */
function changes(diff) {
  const moved = [
    ...diff.degraded.map(({ text }) => [badge("problem", "worse"), text]),
    ...diff.improved.map(({ text }) => [badge("fine", "better"), text]),
  ];
  const hosts = Object.entries({
    Added: diff.added,
    Removed: diff.removed,
    "In another group": diff.regrouped,
  }).filter(([, names]) => names.length > 0);
  return [
    h(
      "p",
      null,
      `From snapshot ${diff.before.id} to ${diff.after.id}`,
      moved.length + hosts.length > 0 ? ":" : ", nothing changed by more than the tolerance.",
    ),
    moved.length > 0 && paged(moved, "changes", (shown) => table(["Change", "What"], shown)),
    diff.more_pairs > 0 && faint(`${counted(diff.more_pairs, "more pair")} changed.`),
    facts(hosts.map(([title, names]) => [title, hostList(title, names)])),
    noteList(diff.notes),
  ];
}

/** @param {Cluster} cluster @param {Listing<Snapshot>} listing @param {string} after */
const snapshots = (cluster, { items, next }, after) => [
  table(
    ["Snapshot", "Taken", "By", "Hosts", "Compare"],
    items.map(({ id, created, kind, host_count }) => [
      [
        link(to("overview", { snapshot: id }), `Open ${id}`),
        id === cluster.baseline && [" ", badge("plain", "pinned")],
      ],
      when(created),
      kind,
      whole(host_count),
      h(
        "span.pager",
        null,
        link(here({ after: id, against: "", changes: "" }), "with the one before"),
        `${id}` !== after &&
          link(
            here({
              after: Math.max(id, Number(after)),
              against: Math.min(id, Number(after)),
              changes: "",
            }),
            `with ${after}`,
          ),
      ),
    ]),
  ),
  h(
    "p.pager",
    null,
    address.cursor && link(here({ cursor: "" }), "Newest"),
    next && link(here({ cursor: next }), "Older"),
  ),
];

/** @param {Scope} scope */
export function historyView({ cluster }) {
  const health = useHealth(cluster).withHistory;
  const after = address.after ?? address.snapshot ?? `${cluster.snapshot}`;
  const listing = use(
    apiPath(cluster, `snapshots?${query({ limit: SNAPSHOTS_A_PAGE, cursor: address.cursor })}`),
    cluster.snapshot,
  );
  const diff = use(
    apiPath(
      cluster,
      `snapshots/${encodeURIComponent(after)}/diff?${query({ against: address.against })}`,
    ),
    versionOf(cluster),
  );
  const incomparable = diff.problem && [400, 404].includes(diff.problem.status);
  return [
    card(
      "Faults",
      loaded(health, (data) => [
        data.faults.length > 0
          ? faultTable(data.faults, data, true)
          : h("p", null, `None in ${counted(data.moments.length, "snapshot")}.`),
        data.skipped > 0 &&
          faint(
            `${counted(data.skipped, "older snapshot")} between these were not read, so a short fault may be missing.`,
          ),
      ]),
    ),
    card("Rates", loaded(health, charts)),
    card(
      "What changed",
      h(
        "div",
        { id: "changes" },
        incomparable
          ? faint(`Nothing to compare: ${diff.problem?.message}.`)
          : loaded(diff, changes),
      ),
    ),
    acceptances(cluster),
    card(
      "Snapshots",
      h(
        "div",
        { id: "snapshots" },
        loaded(listing, (data) => snapshots(cluster, data, after)),
      ),
    ),
  ];
}
