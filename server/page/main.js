// The frame around every view: the choice of cluster, signing in and out, and the data's age.

import { address, amend, go, here, query, to } from "./address.js";
import { h, mount, patch } from "./dom.js";
import { ago } from "./format.js";
import { heatMapView } from "./heatmap.js";
import { historyView } from "./history.js";
import { hostsView, hostView } from "./hosts.js";
import { clustersView, overview } from "./overview.js";
import { button, card, faint, link, loaded, trouble } from "./parts.js";
import { placeView } from "./place.js";
import { reservationsView } from "./reservations.js";
import {
  act,
  action,
  ask,
  changeToken,
  everyItem,
  liveInView,
  Problem,
  session,
  useLive,
} from "./server.js";
import { treeView } from "./tree.js";

/** @typedef {{title: string, draw: (scope: Scope) => Content, tab?: string}} View */

/** @type {Map<string, View>} */
const VIEWS = new Map([
  ["overview", { title: "Overview", draw: overview }],
  ["hosts", { title: "Hosts", draw: hostsView }],
  ["host", { title: "Host", draw: hostView, tab: "hosts" }],
  ["heat-map", { title: "Heat map", draw: heatMapView }],
  ["tree", { title: "Shared links", draw: treeView }],
  ["history", { title: "History", draw: historyView }],
  ["place", { title: "Place a job", draw: placeView }],
  ["reservations", { title: "Reservations", draw: reservationsView }],
]);

/** A token is kept only once the server has taken it. @param {SubmitEvent & {target: HTMLFormElement}} event */
function signIn(event) {
  event.preventDefault();
  const token = `${new FormData(event.target).get("token")}`.replace(
    /^[\s"'`\p{Pi}\p{Pf}„]+|[\s"'`\p{Pi}\p{Pf}]+$/gu,
    "",
  );
  act("sign in", async () => {
    if (!/^[!-~]+$/.test(token))
      throw new Problem("A token has only plain letters, digits and signs. Copy it again.");
    await ask("ui/caller", { token });
    changeToken(token);
    amend({ "sign-in": "" });
  });
}

function signInForm() {
  const {
    busy,
    problem = session.refusal ? new Problem(`Signed out: ${session.refusal}.`) : undefined,
  } = action("sign in");
  return card(
    "Sign in",
    h(
      "form.controls",
      { id: "sign-in", onsubmit: signIn },
      h(
        "label.wide",
        null,
        "Token",
        h("input", {
          name: "token",
          type: "password",
          autocomplete: "off",
          required: true,
          "aria-invalid": problem && "true",
        }),
      ),
      h("button.primary", { "aria-disabled": busy && "true" }, "Sign in"),
    ),
    trouble(problem),
    faint(
      "An administrator makes one with netplace token create. It is kept until this tab closes.",
    ),
  );
}

/** @param {Cluster[]} clusters */
function clusterChooser(clusters) {
  /** @param {{target: HTMLSelectElement}} event */
  const onchange = ({ target }) => {
    const view = target.value && (VIEWS.get(address.view ?? "")?.tab ?? address.view);
    go({
      ...Object.fromEntries(Object.keys(address).map((key) => [key, ""])),
      cluster: target.value,
      view,
    });
  };
  const names = clusters.map(({ name }) => name).sort();
  return h(
    "label",
    null,
    "Cluster ",
    h(
      "select",
      { id: "cluster", value: address.cluster ?? "", onchange },
      h("option", { value: "" }, "all"),
      names.map((name) => h("option", { value: name }, name)),
    ),
  );
}

/** @param {Caller | undefined} caller */
const account = (caller) =>
  caller &&
  h(
    "div.account",
    null,
    h("span.faint", null, `${caller.role} of ${caller.tenant}`),
    session.token
      ? button("Sign out", () => changeToken(""))
      : link(here({ "sign-in": "yes" }), "Sign in"),
  );

/** @param {Cluster} cluster @param {string} current */
const tabs = (cluster, current) =>
  h(
    "nav",
    { "aria-label": `Views of ${cluster.name}` },
    [...VIEWS].map(
      ([name, { title, tab }]) =>
        !tab && h("a", { href: to(name), "aria-current": name === current && "page" }, title),
    ),
  );

/** @param {Cluster | undefined} cluster */
function age(cluster) {
  const oldest = Math.min(...[...liveInView].map(({ at }) => at ?? Infinity));
  return h(
    "p.faint",
    { id: "age" },
    cluster && `Newest snapshot: ${cluster.snapshot}, from ${ago(cluster.created)}. `,
    oldest < Infinity && `Refreshed at ${new Date(oldest).toISOString().slice(11, 19)} UTC.`,
  );
}

/** @param {Cluster[]} clusters @param {Caller} caller @param {View} view */
function body(clusters, caller, view) {
  if (!address.cluster) return clustersView(clusters);
  const cluster = clusters.find(({ name }) => name === address.cluster);
  if (!cluster) return card("No such cluster", h("p", null, link("#", "Show all clusters")));
  return [
    address.snapshot &&
      h(
        "p.banner",
        null,
        `This is snapshot ${address.snapshot}. `,
        link(here({ snapshot: "" }), "Follow the newest"),
      ),
    view.draw({ cluster, caller }),
  ];
}

let arriving = true;

function page() {
  liveInView.clear();
  /** @type {Answer<Caller>} */
  const caller = useLive("ui/caller");
  /** @type {Answer<Cluster[]>} */
  const clusters = useLive("v1/clusters", everyItem);
  if (arriving && clusters.data) {
    arriving = false;
    if (!address.cluster && clusters.data.length === 1) amend({ cluster: clusters.data[0].name });
  }
  const locked = caller.problem?.status === 401 || clusters.problem?.status === 401;
  const signing = locked || address["sign-in"];
  const cluster = signing ? undefined : clusters.data?.find(({ name }) => name === address.cluster);
  const name = VIEWS.has(address.view ?? "") ? `${address.view}` : "overview";
  const view = /** @type {View} */ (VIEWS.get(name));
  const title = signing
    ? "netplace"
    : address.cluster
      ? `${address.cluster}: ${view.title}`
      : "Clusters";
  document.title = signing ? title : `${title} · netplace`;
  const content = signing
    ? signInForm()
    : loaded(
        {
          ...clusters,
          problem: clusters.problem ?? caller.problem,
          data: caller.data && clusters.data,
        },
        (all) =>
          caller.data &&
          h(
            "div",
            { key: query({ cluster: address.cluster, name }) },
            body(all, caller.data, view),
          ),
      );
  return [
    h(
      "header",
      null,
      h(
        "div.bar",
        null,
        h("a.brand", { href: "#" }, "netplace"),
        !locked && clusters.data && clusterChooser(clusters.data),
        !locked && account(caller.data),
      ),
      cluster && tabs(cluster, view.tab ?? name),
    ),
    h(
      "main",
      { tabindex: -1 },
      h("div.title", null, h("h1", null, title), !signing && age(cluster)),
      content,
    ),
  ];
}

mount(() => patch(/** @type {HTMLElement} */ (document.getElementById("app")), page()));
