// What several views are made of.

import { address, go, here, to } from "./address.js";
import { h, redraw } from "./dom.js";
import { ago, counted, date, percent, sentence, whole } from "./format.js";
import { refresh, usePlacement, useReservations } from "./server.js";

const ROWS_A_PAGE = 50;
const FEW_HOSTS = 8;

/** @param {string} title @param {...Content} content */
export const card = (title, ...content) =>
  h("section.card", { key: title }, h("h2", null, title), content);

/** @param {"problem" | "notice" | "fine" | "plain" | "job"} tone @param {Content} text */
export const badge = (tone, text) => h(`span.badge.${tone}`, null, text);

/** @param {...Content} content */
export const faint = (...content) => h("p.faint", null, content);

/** @param {string} href @param {...Content} content */
export const link = (href, ...content) => h("a", { href }, content);

/** @param {number} share */
export const meter = (share) =>
  h("span.meter", null, h("span", { style: { width: percent(share) } }));

/** @param {string} iso */
export const when = (iso) =>
  h(
    "time",
    { datetime: iso },
    h("span", null, date(iso)),
    " ",
    h("span.faint", null, `(${ago(iso)})`),
  );

/** @param {Error | undefined} problem @param {...Content} more */
export const trouble = (problem, ...more) =>
  problem && h("p.trouble", { role: "alert" }, problem.message, " ", more);

/** An answer once it has come. One that could not be refreshed stays, and says so.
 * @template T @param {Answer<T>} answer @param {(data: T) => Content} draw */
export function loaded({ data, problem, at = 0 }, draw) {
  const age =
    data !== undefined &&
    `What follows is from ${ago(at).replace("just now", "under a minute ago")}. `;
  return h(
    "div",
    null,
    trouble(problem, age, h("button", { type: "button", onclick: refresh }, "Try again")),
    data !== undefined ? draw(data) : !problem && h("p.loading", { role: "status" }, "Loading…"),
  );
}

/** On a phone each row stands as a block, with its headings beside its cells.
 * @param {(string | {title: string, cell: Content})[]} columns @param {Content[][]} rows */
export function table(columns, rows) {
  const titles = columns.map((column) => (typeof column === "string" ? column : column.title));
  return h(
    "table",
    null,
    h(
      "thead",
      null,
      h(
        "tr",
        null,
        columns.map((column) =>
          typeof column === "string" ? h("th", { scope: "col" }, column) : column.cell,
        ),
      ),
    ),
    h(
      "tbody",
      null,
      rows.map((row) =>
        h(
          "tr",
          null,
          row.map((cell, i) => h("td", { "data-title": titles[i] }, h("div", null, cell))),
        ),
      ),
    ),
  );
}

/** @param {[string, Content][]} pairs those with no value are left out */
export const facts = (pairs) =>
  h(
    "dl",
    null,
    pairs.map(
      ([name, value]) => (value || value === 0) && [h("dt", null, name), h("dd", null, value)],
    ),
  );

/** One page of the items, whose number is in the address as `key`.
 * @template T @param {T[]} items @param {string} key @param {(shown: T[]) => Content} draw */
export function paged(items, key, draw) {
  const pages = Math.ceil(items.length / ROWS_A_PAGE);
  const page = Math.max(Math.min(Math.floor(Number(address[key])) || 1, pages), 1);
  const first = (page - 1) * ROWS_A_PAGE;
  const shown = items.slice(first, first + ROWS_A_PAGE);
  return [
    draw(shown),
    pages > 1 &&
      h(
        "p.pager",
        null,
        page > 1 && link(here({ [key]: page - 1 }), "Previous"),
        h(
          "span.faint",
          null,
          `${whole(first + 1)} to ${whole(first + shown.length)} of ${whole(items.length)}`,
        ),
        page < pages && link(here({ [key]: page + 1 }), "Next"),
      ),
  ];
}

/** @type {Set<string>} */
const unfolded = new Set();

/** Its content is drawn only while it is open.
 * @param {string} id @param {string} summary @param {() => Content} draw @param {boolean} [forced] */
export function fold(id, summary, draw, forced) {
  const key = `${address.cluster} ${id}`;
  if (forced) unfolded.add(key);
  /** @param {{target: HTMLDetailsElement}} event */
  const ontoggle = ({ target }) => {
    unfolded[target.open ? "add" : "delete"](key);
    redraw();
  };
  return h(
    "details",
    { key, ontoggle, open: unfolded.has(key) },
    h("summary", null, summary),
    unfolded.has(key) && draw(),
  );
}

/** @param {string} host */
export const hostLink = (host) => link(to("host", { host }), host);

/** @param {string} id @param {string[]} names */
export function hostList(id, names) {
  const all = () =>
    h(
      "span.names",
      null,
      names.map((name) => [hostLink(name), " "]),
    );
  return names.length <= FEW_HOSTS ? all() : fold(id, counted(names.length, "host"), all);
}

/** A list to choose from, which sets `key` in the address.
 * @param {string} label @param {string} key @param {[string | number, string][]} choices
 * @param {Changes} [also] */
export function chooser(label, key, choices, also) {
  /** @param {{target: HTMLSelectElement}} event */
  const onchange = ({ target }) => go({ ...also, [key]: target.value });
  const value = address[key] ?? `${choices[0][0]}`;
  const listed = choices.some(([choice]) => `${choice}` === value)
    ? choices
    : [...choices, [value, value]];
  return h(
    "label",
    null,
    label,
    h(
      "select",
      { name: key, value, onchange },
      listed.map(([choice, text]) => h("option", { value: `${choice}` }, text)),
    ),
  );
}

/** @param {number} rails @param {string} all */
export const railChooser = (rails, all) =>
  rails > 1 &&
  chooser("Rail", "rail", [
    ["", all],
    ...Array.from({ length: rails }, (_, rail) => choice(rail, `rail ${rail}`)),
  ]);

/** @param {string | number} value @param {string} [text] @returns {[string | number, string]} */
export const choice = (value, text = `${value}`) => [value, text];

/** @param {Pairs} pairs */
export const pairTexts = (pairs) => Object.entries(pairs).map((pair) => pair.join("="));

/** The job that is laid over a picture, and the list to choose one from. @param {Cluster} cluster */
export function overlay(cluster) {
  const held = useReservations(cluster).data ?? [];
  const answer = address.job ? usePlacement(cluster, address.job) : {};
  const choices = held.map(({ id, tenant, tags }) =>
    choice(id, `${id}: ${[tenant, ...pairTexts(tags)].join(" ").slice(0, 40)}`),
  );
  return {
    job: answer.data,
    control: [chooser("Job", "job", [["", "none"], ...choices]), trouble(answer.problem)],
  };
}

/** Hands the browser a file to save. @param {string} name @param {string} text */
export function save(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Ignores the second click of two, which may come after a quick answer to the first.
 * @param {() => unknown} work */
export const once = (work) => (/** @type {MouseEvent} */ event) => {
  event.preventDefault();
  if (event.detail < 2) work();
};

/** A button that keeps the focus while it is busy.
 * @param {string} text @param {() => void} onclick @param {boolean} [busy] @param {string} [label] */
export const button = (text, onclick, busy, label) =>
  h(
    "button",
    {
      type: "button",
      onclick: once(onclick),
      "aria-disabled": busy && "true",
      "aria-label": label,
    },
    text,
  );

/** @param {string[]} notes */
export const noteList = (notes) =>
  notes.length > 0 &&
  h(
    "ul",
    null,
    notes.map((note) => h("li", null, sentence(note))),
  );
