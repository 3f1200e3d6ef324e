// Who holds which hosts, and renewing and releasing holds.

import { to } from "./address.js";
import { h, redraw } from "./dom.js";
import { counted, whole } from "./format.js";
import {
  button,
  card,
  facts,
  hostList,
  link,
  loaded,
  paged,
  pairTexts,
  table,
  trouble,
  when,
} from "./parts.js";
import { act, action, apiPath, ask, useHeld, useLive, useReservations } from "./server.js";

/** The hold whose release waits for a second click. */
let doubted = 0;

/** @param {number} id */
function doubt(id) {
  doubted = id;
  redraw();
}

/** @param {Scope} scope @param {Reservation} reservation */
export function holdButtons({ cluster, caller }, { id, state, hosts }) {
  const path = apiPath(cluster, `placements/${id}`);
  const { busy, problem } = action(path);
  const renew = () => act(path, () => ask(`${path}/renew`, { method: "POST" }));
  const release = () => act(path, () => ask(path, { method: "DELETE" }).finally(() => doubt(0)));
  const buttons =
    doubted === id
      ? [
          button(`Free ${counted(hosts.length, "host")}`, release, busy),
          button("Keep", () => doubt(0)),
        ]
      : [
          button("Renew", renew, busy, `Renew ${id}`),
          button("Release", () => doubt(id), busy, `Release ${id}`),
        ];
  return h(
    "div",
    { key: id },
    caller.role !== "reader" &&
      state === "held" &&
      h("div.hold", { class: doubted === id && "doubted" }, buttons),
    trouble(problem),
  );
}

/** @param {Scope} scope @param {Reservation[]} own */
const holdTable = (scope, own) =>
  paged(own, "page", (shown) =>
    table(
      ["Placement", "Tenant", "Hosts", "Spares", "Expires", "Tags", "Actions"],
      shown.map((held) => [
        link(to("place", { placement: held.id }), `Open ${held.id}`),
        held.tenant,
        hostList(`hosts ${held.id}`, held.hosts),
        hostList(`spares ${held.id}`, held.spares),
        held.expires && when(held.expires),
        pairTexts(held.tags).map((tag) => h("div", null, tag)),
        holdButtons(scope, held),
      ]),
    ),
  );

/** @param {string[]} held @param {Reservation[]} own */
function others(held, own) {
  const mine = new Set(own.flatMap(({ hosts, spares }) => [...hosts, ...spares]));
  const rest = held.filter((name) => !mine.has(name));
  return rest.length === 0
    ? h("p", null, "None.")
    : [
        h(
          "p",
          null,
          `Other tenants, or jobs of other clusters, hold ${counted(rest.length, "host")}.`,
        ),
        hostList("others", rest),
      ];
}

/** @param {Scope} scope */
export function reservationsView(scope) {
  const { cluster, caller } = scope;
  const [own, held] = [useReservations(cluster), useHeld(cluster)];
  /** @type {Answer<Tenant>} */
  const tenant = useLive("v1/tenants/-");
  return [
    card(
      caller.role === "admin" ? "Of all tenants" : `Of tenant ${caller.tenant}`,
      h(
        "div",
        { id: "held" },
        loaded(own, (data) => (data.length > 0 ? holdTable(scope, data) : h("p", null, "None."))),
      ),
    ),
    card(
      "Held by others",
      h(
        "div",
        { id: "others" },
        own.data && loaded(held, (names) => others(names, own.data ?? [])),
      ),
    ),
    card(
      "Quota",
      loaded(tenant, (data) =>
        facts([
          ["Tenant", data.name],
          ["Held in all clusters", whole(data.held_hosts)],
          ["At most", data.max_hosts === undefined ? "no limit" : whole(data.max_hosts)],
          ["Pools", data.pools.join(", ")],
        ]),
      ),
    ),
  ];
}
