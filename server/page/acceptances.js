// What netplace accept found: each verdict, and the checks of one.

import { address, here, query, to } from "./address.js";
import { h } from "./dom.js";
import {
  badge,
  card,
  facts,
  faint,
  fold,
  hostList,
  link,
  loaded,
  noteList,
  paged,
  table,
  when,
} from "./parts.js";
import { apiPath, use, useLive } from "./server.js";

const A_PAGE = 10;
const TONES = /** @type {const} */ ({
  pass: "fine",
  remark: "notice",
  unknown: "plain",
  fail: "problem",
});

/** @param {Grade} verdict */
const grade = (verdict) => badge(TONES[verdict], verdict);

/** @param {Acceptance} acceptance @param {Criterion} criterion */
const shortcomings = ({ id }, { name, faults }) =>
  paged(faults, `faults-${name}`, (shown) =>
    shown.map(({ text, reproduce }) => [
      h("p", null, text),
      reproduce &&
        fold(`${id} ${text}`, "How to reproduce it", () => h("pre", { tabindex: 0 }, reproduce)),
    ]),
  );

/** @param {Acceptance} acceptance */
const evidence = (acceptance) => [
  h("h3", null, `Acceptance ${acceptance.id}`),
  facts([
    [
      "Hand back",
      acceptance.return.length > 0 && hostList(`return ${acceptance.id}`, acceptance.return),
    ],
  ]),
  table(
    ["Verdict", "Check", "Evidence"],
    acceptance.checks.map((check) => [
      grade(check.verdict),
      check.name,
      [check.text, shortcomings(acceptance, check)],
    ]),
  ),
  noteList(acceptance.notes),
  faint(`For the provider: netplace acceptance show ${acceptance.id} --output evidence.html`),
];

/** @param {Cluster} cluster @param {Listing<AcceptanceEntry>} listing */
function verdicts(cluster, { items, next }) {
  const chosen = address.acceptance ?? items[0]?.id;
  if (!chosen) return faint("None yet. netplace accept tests a cluster against what was promised.");
  return [
    table(
      ["Acceptance", "Verdict", "Summary", "Tested", "Snapshot"],
      items.map(({ id, verdict, summary, created, snapshot }) => [
        link(here({ acceptance: id }), `Show ${id}`),
        grade(verdict),
        summary,
        when(created),
        link(to("overview", { snapshot }), `Snapshot ${snapshot}`),
      ]),
    ),
    h(
      "p.pager",
      null,
      address.before && link(here({ before: "", acceptance: "" }), "Newest acceptances"),
      next && link(here({ before: next, acceptance: "" }), "Older acceptances"),
    ),
    loaded(use(apiPath(cluster, `acceptances/${encodeURIComponent(chosen)}`), chosen), evidence),
  ];
}

/** @param {Cluster} cluster */
export function acceptances(cluster) {
  const listing = useLive(
    apiPath(cluster, `acceptances?${query({ limit: A_PAGE, cursor: address.before })}`),
  );
  return card(
    "Acceptance tests",
    h(
      "div",
      { id: "acceptances" },
      loaded(listing, (data) => verdicts(cluster, data)),
    ),
  );
}
