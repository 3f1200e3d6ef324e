// The table of hosts, and one host's own view.

import { address, amend, here, query, to } from "./address.js";
import { charts } from "./chart.js";
import { h, remembering } from "./dom.js";
import { faultIndex, faultTable, findingsOf, findingTable } from "./faults.js";
import { counted, latency, linkRate, naturally, rate, whole } from "./format.js";
import {
  badge,
  card,
  choice,
  chooser,
  facts,
  faint,
  fold,
  hostLink,
  link,
  loaded,
  paged,
  table,
  trouble,
  when,
} from "./parts.js";
import {
  apiPath,
  useDiagnosis,
  useFabric,
  useHealth,
  useHeld,
  useLive,
  useReservations,
} from "./server.js";

const FEW_LABELS = 2;
const STATES = ["unreachable", "unhealthy", "slow", "healthy"];

/** What a search looks through. */
const rowsOf = remembering((/** @type {Fabric} */ fabric) => {
  /** @type {string[]} */
  const above = [];
  for (const { name, parent } of fabric.switches)
    above.push(`${name.toLowerCase()} ${above[parent ?? -1] ?? ""}`);
  const busy = new Set(fabric.busy);
  return fabric.names.map((name, host) => {
    const parents = fabric.parents.slice(host * fabric.rails, (host + 1) * fabric.rails);
    return {
      name,
      gbit: fabric.gbit[host],
      labels: fabric.labels[host],
      busy: busy.has(host),
      group: fabric.switches[parents[0]]?.name ?? "",
      text: `${name.toLowerCase()} ${[...new Set(parents)].map((parent) => above[parent] ?? "").join("")}`,
    };
  });
});

const inLowerCase = remembering((/** @type {string[]} */ texts) =>
  texts.map((text) => text.toLowerCase()),
);

/** @typedef {ReturnType<typeof rowsOf>[number]} Row */

/** By host: the caller's reservation, or null for a hold that it may not see. */
const holdersOf = remembering(
  (/** @type {string[] | undefined} */ held, /** @type {Reservation[] | undefined} */ own) => {
    /** @type {Map<string, Reservation | null>} */
    const holders = new Map(held?.map((name) => [name, null]));
    for (const reservation of own ?? [])
      for (const name of [...reservation.hosts, ...reservation.spares])
        holders.set(name, reservation);
    return holders;
  },
);

/** @typedef {ReturnType<typeof holdersOf>} Holders */

const sorted = remembering(
  (
    /** @type {Row[]} */ rows,
    /** @type {string} */ sort,
    /** @type {Map<string, Fault>} */ faults,
    /** @type {Holders | false} */ holders,
  ) => {
    /** @type {Record<string, ((row: Row) => number) | undefined>} */
    const ranks = {
      state: (row) => STATES.indexOf(faults.get(row.name)?.state ?? "healthy"),
      rate: (row) => row.gbit ?? -1,
      holder: (row) =>
        holders && holders.has(row.name) ? (holders.get(row.name)?.id ?? 0) : Number.MAX_VALUE,
    };
    const key = sort.replace(/^-/, "");
    const [rank, sign] = [ranks[key], key === sort ? 1 : -1];
    const text = key === "group" ? "group" : "name";
    return [...rows].sort(
      (a, b) => sign * (rank ? rank(a) - rank(b) : naturally(a[text], b[text])),
    );
  },
);

/** @param {string} title @param {string} sort */
function sortable(title, sort) {
  const key = title.toLowerCase();
  const order = sort === key ? "ascending" : sort === `-${key}` ? "descending" : undefined;
  return {
    title,
    cell: h(
      "th",
      { scope: "col", "aria-sort": order },
      link(here({ sort: sort === key ? `-${key}` : key, page: "" }), title),
    ),
  };
}

/** @param {{id?: number, tenant?: string} | null} holder */
const holderText = (holder) =>
  holder?.id
    ? link(to("place", { placement: holder.id }), `${holder.tenant}, placement ${holder.id}`)
    : "another tenant or cluster";

/** @param {string} state */
const stateBadge = (state) => badge(state === "healthy" ? "plain" : "problem", state);

/** @param {string[]} labels */
const labelList = (labels) =>
  h(
    "span.names",
    null,
    labels.map((label) => [h("a.label", { href: to("hosts", { q: label }) }, label), " "]),
  );

const labelUses = remembering((/** @type {Fabric} */ fabric) => {
  const uses = fabric.label_texts.map(() => 0);
  for (const labels of fabric.labels) for (const label of labels) uses[label]++;
  return uses;
});

/** Those that every host has tell least. @param {Fabric} fabric @param {number[]} labels */
function fewLabels(fabric, labels) {
  const universal = (/** @type {number} */ label) =>
    Number(labelUses(fabric)[label] === fabric.names.length);
  const shown = [...labels].sort((a, b) => universal(a) - universal(b)).slice(0, FEW_LABELS);
  return [
    labelList(shown.map((label) => fabric.label_texts[label])),
    labels.length > FEW_LABELS && `and ${labels.length - FEW_LABELS} more`,
  ];
}

/** @param {Fabric} fabric @param {Map<string, Fault>} faults @param {Holders} holders @param {boolean} holdsKnown */
function hostTable(fabric, faults, holders, holdsKnown) {
  const sort = address.sort ?? "state";
  let rows = sorted(rowsOf(fabric), sort, faults, sort.endsWith("holder") && holders);
  for (const word of (address.q ?? "").toLowerCase().split(/\s+/).filter(Boolean)) {
    const inLabel = inLowerCase(fabric.label_texts).map((text) => text.includes(word));
    rows = rows.filter(
      (row) => row.text.includes(word) || row.labels.some((label) => inLabel[label]),
    );
  }
  const { state, held } = address;
  if (state)
    rows = rows.filter(({ name }) =>
      state === "faulty" ? faults.has(name) : (faults.get(name)?.state ?? "healthy") === state,
    );
  if (held)
    rows = rows.filter(({ name, busy }) => (holders.has(name) || busy) === (held === "yes"));
  const columns = [
    ...["Name", "State", "Group", "Rate", "Holder"].map((title) => sortable(title, sort)),
    "Labels",
  ];
  return [
    h(
      "p.faint",
      { role: "status", id: "matches" },
      `${whole(rows.length)} of ${counted(fabric.names.length, "host")}`,
    ),
    paged(rows, "page", (shown) =>
      table(
        columns,
        shown.map(({ name, group, gbit, labels, busy }) => [
          hostLink(name),
          stateBadge(faults.get(name)?.state ?? "healthy"),
          group && link(to("tree", { group }), group),
          rate(gbit),
          holders.has(name)
            ? holderText(holders.get(name) ?? null)
            : busy
              ? "declared busy"
              : !holdsKnown && "…",
          fewLabels(fabric, labels),
        ]),
      ),
    ),
  ];
}

/** @param {Scope} scope */
export function hostsView({ cluster }) {
  const [fabric, health, held, own] = [
    useFabric(cluster),
    useHealth(cluster),
    useHeld(cluster),
    useReservations(cluster),
  ];
  /** @param {{target: HTMLInputElement}} event */
  const oninput = ({ target }) => amend({ q: target.value, page: "" });
  return h(
    "section.card",
    { id: "hosts" },
    h(
      "div.controls",
      null,
      h(
        "label.wide",
        null,
        "Search names, groups and labels",
        h("input", { type: "search", name: "q", value: address.q ?? "", oninput }),
      ),
      chooser(
        "State",
        "state",
        [["", "any"], ["faulty", "at fault"], ...STATES.map((state) => choice(state))],
        { page: "" },
      ),
      chooser(
        "Held",
        "held",
        [
          ["", "any"],
          ["yes", "held or busy"],
          ["no", "free"],
        ],
        { page: "" },
      ),
    ),
    trouble(held.problem ?? own.problem),
    loaded(health, (known) =>
      loaded(fabric, (data) =>
        hostTable(
          data,
          faultIndex(known).hosts,
          holdersOf(own.data && held.data, own.data),
          Boolean(held.data && own.data),
        ),
      ),
    ),
  );
}

/** @param {Host} host @param {Health} health */
const railTable = (host, { ports = [] }) =>
  ports.length === 0
    ? faint("No switch is known for it.")
    : table(
        ["Rail", "Device", "Rate", "Latency", "Groups, nearest first", "Measured"],
        ports.map((port, rail) => [
          rail,
          [host.nics?.[rail]?.device, host.nics?.[rail]?.address].filter(Boolean).join(", "),
          port.origin ? linkRate(port) : "not attached",
          port.latency_us !== undefined && latency(port.latency_us),
          h(
            "span.names",
            null,
            port.groups.map((group) => [link(to("tree", { group }), group), " "]),
          ),
          port.measured_at && when(port.measured_at),
        ]),
      );

/** @param {Scope} scope */
export function hostView({ cluster }) {
  const name = address.host ?? "";
  /** @type {Answer<Host>} */
  const answer = useLive(
    apiPath(cluster, `hosts/${encodeURIComponent(name)}?${query({ snapshot: address.snapshot })}`),
  );
  const health = useHealth(cluster, { host: name });
  return loaded(answer, (host) => {
    const fault = health.data?.faults.find(({ kind, ended }) => kind === "host" && !ended);
    const findings = findingsOf(useDiagnosis(cluster).data, false).filter(({ hosts }) =>
      hosts.includes(host.name),
    );
    const models = [...new Set(host.gpus?.map(({ model }) => model ?? "of an unknown model"))];
    const observed = Object.entries({ ...host.aliases, ...host.facts });
    return h(
      "div",
      { id: "host" },
      card(
        host.name,
        facts([
          [
            "State",
            health.data && [stateBadge(fault?.state ?? host.health), " ", host.health_reason],
          ],
          ["Rate", host.gbit !== undefined && rate(host.gbit)],
          ["GPUs", host.gpus && `${host.gpus.length} ${models.join(", ")}`],
          [
            "Holder",
            host.held
              ? holderText({ id: host.placement, tenant: host.tenant })
              : host.busy
                ? "declared busy"
                : "none",
          ],
          ["Identity", host.identity],
          [
            "Labels",
            host.labels && labelList(Object.entries(host.labels).map((pair) => pair.join("="))),
          ],
        ]),
        observed.length > 0 &&
          fold("facts", counted(observed.length, "observed fact"), () => facts(observed)),
      ),
      card(
        "Faults and findings",
        loaded(health.withHistory, (data) =>
          data.faults.length > 0
            ? faultTable(data.faults, data, true)
            : h("p", null, "No fault has touched it."),
        ),
        findings.length > 0 && findingTable(findings),
      ),
      card(
        "Rails",
        loaded(health, (data) => railTable(host, data)),
      ),
      card("Over time", loaded(health.withHistory, charts)),
    );
  });
}
