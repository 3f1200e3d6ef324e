// What matters first: of all clusters, and of one.

import { address, query, to } from "./address.js";
import { h } from "./dom.js";
import { faultBadge, faultTable, findingsOf, findingTable, lasting } from "./faults.js";
import { ago, counted, sentence, whole } from "./format.js";
import {
  badge,
  button,
  card,
  facts,
  faint,
  fold,
  link,
  loaded,
  noteList,
  paged,
  save,
  trouble,
  when,
} from "./parts.js";
import { act, action, apiPath, ask, useDiagnosis, useHealth, useHeld } from "./server.js";

const FAULTS_ON_A_CARD = 3;
// As long as a placement takes figures for fresh.
const FRESH_MS = 7 * 86_400_000;

/** @param {Health} health */
const isOld = (health) => Date.now() - Date.parse(health.oldest_rate ?? health.created) > FRESH_MS;

/** A fallen link shows only against history, so no verdict passes for whole before that is read.
 * @param {ReturnType<typeof useHealth>} answer */
function verdict({ data, withHistory }) {
  const faults = data && lasting(data).length > 0 && badge("problem", data.summary);
  const read = withHistory.data;
  if (read)
    return faults || badge(read.conclusive && !isOld(read) ? "fine" : "plain", read.summary);
  return [faults, " ", badge("plain", withHistory.problem ? "history unread" : "reading history…")];
}

/** @param {Cluster} cluster @param {ReturnType<typeof useHealth>} answer */
function clusterCard(cluster, answer) {
  return h(
    "section.card.cluster",
    { key: cluster.name },
    h("h2", null, link(`#${query({ cluster: cluster.name })}`, cluster.name)),
    faint(`${counted(cluster.host_count, "host")}, snapshot from ${ago(cluster.created)}`),
    loaded(answer, (health) => [
      h("p", null, verdict(answer)),
      lasting(health)
        .slice(0, FAULTS_ON_A_CARD)
        .map((fault) =>
          h(
            "p",
            null,
            faultBadge(fault),
            " ",
            fault.text,
            answer.withHistory.data &&
              h("span.faint", null, `; since the snapshot from ${ago(fault.began.created)}`),
          ),
        ),
      faint(sentence(health.trust)),
    ]),
  );
}

/** History is long work for the server, which placements wait behind, so one is read at a time.
 * @param {Cluster[]} clusters */
function clusterCards(clusters) {
  let deferred = false;
  return clusters.map((cluster) => {
    const answer = useHealth(cluster, { deferred });
    deferred ||= Boolean(answer.withHistory.pending);
    return clusterCard(cluster, answer);
  });
}

/** @param {Cluster[]} clusters */
export const clustersView = (clusters) =>
  clusters.length === 0
    ? card(
        "No cluster yet",
        h("p", null, "Run netplace probe or netplace import. This page will then show it."),
      )
    : paged(clusters, "page", (shown) => h("div.cards", null, clusterCards(shown)));

/** @param {string} title @param {Content} value */
const tile = (title, value) =>
  h("div.card.tile", null, h("div.faint", null, title), h("div.figure", null, value));

/** @param {Health} health */
const trust = (health) =>
  card(
    "How far this can be trusted",
    h(
      "p",
      { id: "trust" },
      badge(
        health.conclusive ? "fine" : "notice",
        health.conclusive ? "conclusive" : "not conclusive",
      ),
      " ",
      sentence(health.trust),
    ),
    isOld(health) &&
      h(
        "p",
        { id: "old" },
        badge("notice", "old"),
        " Some figures are over a week old, and the network may have changed. netplace check measures again.",
      ),
    facts([
      [
        "Links",
        Object.entries(health.links)
          .map(([origin, count]) => `${whole(count)} ${origin}`)
          .join(", ") || "no wiring is known",
      ],
      ["Rails", health.rails > 1 && health.rails],
      ["Pairs sampled with", health.taken_with],
      ["Oldest measured link", health.oldest_rate && when(health.oldest_rate)],
    ]),
    noteList(health.notes),
  );

/** @param {Diagnosis} diagnosis */
function otherFindings(diagnosis) {
  const findings = findingsOf(diagnosis, false);
  /** @param {string[]} verdicts */
  const those = (...verdicts) =>
    verdicts.flatMap((wanted) => findings.filter((finding) => finding.verdict === wanted));
  const grave = those("problem", "notice");
  return [
    grave.length > 0 ? findingTable(grave) : h("p", null, "None."),
    [
      ["fine", "passed"],
      ["no data", "had no data"],
    ].map(
      ([kind, words]) =>
        those(kind).length > 0 &&
        fold(kind, `${counted(those(kind).length, "check")} ${words}`, () =>
          findingTable(those(kind)),
        ),
    ),
  ];
}

/** @param {Cluster} cluster */
function reportButton(cluster) {
  const path = apiPath(cluster, `report?${query({ snapshot: address.snapshot })}`);
  const fetchReport = () =>
    act(path, async () => save(`${cluster.name}.html`, await ask(path, { method: "POST" })));
  return h(
    "div",
    { id: "report" },
    button("Save the report", fetchReport, action(path).busy),
    trouble(action(path).problem),
  );
}

/** @param {Scope} scope */
export function overview({ cluster }) {
  const answer = useHealth(cluster);
  const held = useHeld(cluster).data;
  return loaded(answer, (health) => {
    const diagnosis = useDiagnosis(cluster);
    const faults = lasting(health);
    const problems = findingsOf(diagnosis.data, false).filter(
      (finding) => finding.verdict === "problem",
    ).length;
    const dated = answer.withHistory.data !== undefined;
    return [
      h(
        "div.tiles",
        null,
        tile(
          "Health",
          h(
            "span",
            { id: "verdict" },
            verdict(answer),
            " ",
            problems > 0 && badge("problem", counted(problems, "other problem")),
          ),
        ),
        tile("Hosts", link(to("hosts"), whole(health.host_count))),
        tile("Held", held ? link(to("reservations"), whole(held.length)) : "…"),
        tile(`Snapshot ${health.snapshot}`, link(to("history"), ago(health.created))),
      ),
      card(
        "What is wrong",
        faults.length > 0 && faultTable(faults, health, dated),
        loaded(
          answer.withHistory,
          () =>
            faults.length === 0 &&
            h("p", null, "No host, pair or uplink stands out from its peers or from its own past."),
        ),
        findingsOf(diagnosis.data, true).map(
          ({ kind, next_step }) =>
            next_step &&
            faint(`What to do about ${kind === "uplink" ? "an" : "a"} ${kind}. ${next_step}`),
        ),
      ),
      card("Other findings", h("div", { id: "findings" }, loaded(diagnosis, otherFindings))),
      trust(health),
      reportButton(cluster),
    ];
  });
}
