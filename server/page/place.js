// Placing a job. The fields are those that the API describes, and all that is shown is its answer.

import { address, amend, go, query, to } from "./address.js";
import { h } from "./dom.js";
import { faultIndex } from "./faults.js";
import { counted, duration, sentence, whole } from "./format.js";
import {
  badge,
  button,
  card,
  choice,
  chooser,
  facts,
  faint,
  fold,
  hostLink,
  hostList,
  link,
  loaded,
  once,
  paged,
  save,
  table,
  trouble,
  when,
} from "./parts.js";
import { holdButtons } from "./reservations.js";
import { act, action, apiPath, ask, use, useHealth, usePlacement } from "./server.js";

const PLACEMENTS = "/v1/clusters/{cluster}/placements";
const PREFIX = "job.";

/** The fields that are not folded away. @type {Record<string, string | undefined>} */
const MAIN = {
  nodes: "Hosts",
  gpus_per_node: "GPUs on each",
  tp: "Tensor",
  pp: "Stages",
  ep: "Expert",
  parameters: "Model size",
  global_batch: "Batch",
  seq_length: "Sequence",
  gpu: "Accelerator",
  strategy: "Sharding",
  allreduce_bytes: "All-reduce",
  pipeline_bytes: "Pipeline",
  alltoall_bytes: "All-to-all",
  effort: "Effort",
  ttl: "Reserve for",
};
const SET_ELSEWHERE = ["reserve", "snapshot", "idempotency_key", "tags"];

/** A reservation that is asked for again after a lost answer must not hold twice. */
let attempt = { asked: "", key: "" };

/** @param {Cluster} cluster @param {Record<string, Schema>} fields @param {boolean} reserve */
async function place(cluster, fields, reserve) {
  const given = Object.entries(fields).flatMap(([name, { type }]) => {
    const value = address[PREFIX + name]?.trim();
    if (!value || (name === "ttl" && !reserve)) return [];
    return [
      [
        name,
        type === "array" ? value.split("\n").filter(Boolean) : type === "boolean" ? true : value,
      ],
    ];
  });
  const body = {
    ...Object.fromEntries(given),
    ...(reserve && { reserve }),
    ...(address.snapshot && { snapshot: Number(address.snapshot) }),
  };
  const asked = JSON.stringify([cluster.name, body]);
  if (attempt.asked !== asked)
    attempt = { asked, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  amend({ placement: "" });
  const { snapshot } = address;
  const { id } = await ask(apiPath(cluster, "placements"), {
    method: "POST",
    body,
    headers: reserve ? { "Idempotency-Key": attempt.key } : {},
  });
  attempt = { asked: "", key: "" };
  if (address.cluster === cluster.name && address.view === "place" && address.snapshot === snapshot)
    go({ placement: id });
}

/** The fields that a refusal names. @param {import("./server.js").Problem | undefined} problem */
function blamed(problem) {
  if (!problem) return [];
  const flags = [...problem.inFlags.matchAll(/--([a-z0-9-]+)/g)].map(([, flag]) =>
    flag.replaceAll("-", "_"),
  );
  return flags.length > 0
    ? flags
    : [problem.code === "no-fit" ? "nodes" : problem.message.split(/[: ]/)[0]];
}

/** @param {string} name @param {Schema} schema @param {boolean} wrong */
function field(name, { type, enum: words, description }, wrong) {
  const value = address[PREFIX + name] ?? "";
  /** @param {{target: HTMLInputElement}} event */
  const oninput = ({ target }) =>
    amend({ [PREFIX + name]: type === "boolean" ? (target.checked ? "yes" : "") : target.value });
  const common = {
    name,
    id: `field-${name}`,
    oninput,
    "aria-invalid": wrong && "true",
    "aria-describedby": `about-${name}${wrong ? " refusal" : ""}`,
  };
  const input = words
    ? h(
        "select",
        { ...common, value, onchange: oninput },
        ["", ...words].map((word) => h("option", { value: word }, word || "(not set)")),
      )
    : type === "boolean"
      ? h("input", { ...common, type: "checkbox", checked: value !== "" })
      : type === "array" || name.endsWith("_json")
        ? h("textarea", {
            ...common,
            value,
            rows: 1,
            placeholder: type === "array" && "one on each line",
          })
        : h("input", {
            ...common,
            value,
            autocomplete: "off",
            inputmode: type === "integer" && "numeric",
            placeholder: name.endsWith("_bytes") && "such as 2GiB",
          });
  return h(
    "div.field",
    null,
    h("label", { for: common.id }, MAIN[name], " ", h("code", null, name)),
    input,
    h("small.faint", { id: `about-${name}` }, description),
  );
}

/** @param {Scope} scope @param {Description} description */
function form({ cluster, caller }, description) {
  const { properties } =
    description.paths[PLACEMENTS].post.requestBody.content["application/json"].schema;
  const fields = Object.fromEntries(
    Object.entries(properties).filter(
      ([name]) => !SET_ELSEWHERE.includes(name) && (name !== "tenant" || caller.role === "admin"),
    ),
  );
  const name = `place ${cluster.name}`;
  const { busy, problem } = action(name);
  const wrong = blamed(problem);
  const more = Object.keys(fields).filter((key) => !MAIN[key]);
  const set = more.filter((key) => address[PREFIX + key]);
  /** @param {string[]} names */
  const grid = (names) =>
    h(
      "div.fields",
      null,
      names.map((key) => field(key, fields[key], wrong.includes(key))),
    );
  /** @param {boolean} reserve */
  const submit = (reserve) => once(() => act(name, () => place(cluster, fields, reserve)));
  return h(
    "form",
    { id: "job", "aria-busy": busy && "true" },
    grid(Object.keys(MAIN).filter((key) => fields[key])),
    fold(
      "options",
      `${more.length} more options${set.length > 0 ? `; set: ${set.join(", ")}` : ""}`,
      () => grid(more),
      wrong.some((key) => more.includes(key)),
    ),
    h(
      "div.controls",
      null,
      h(
        "button.primary",
        { id: "place", onclick: submit(false), "aria-disabled": busy && "true" },
        "Place",
      ),
      h(
        "button",
        { id: "reserve", type: "button", onclick: submit(true), "aria-disabled": busy && "true" },
        "Place and reserve",
      ),
      h("span.faint", { role: "status" }, busy ? "Searching…" : "Place holds nothing."),
    ),
    h("div", { id: "refusal" }, trouble(problem)),
  );
}

/** Its indented lines are a table, and its notes are shown apart. @param {Placement} placement */
function explanation({ explanation: text = "", notes = [] }) {
  const blocks = text.match(/(^ .*\n)+|^.+/gm) ?? [];
  return blocks
    .filter((block) => !notes.includes(block))
    .map((block) =>
      block.startsWith(" ") ? h("pre", { tabindex: 0 }, block) : h("p", null, block),
    );
}

/** @param {Cluster} cluster @param {Placement} placement */
function warnings(cluster, { notes = [], hosts, job, relative, slow_hosts }) {
  const { hosts: faults } = faultIndex(useHealth(cluster).data);
  const texts = [
    ...notes,
    relative &&
      job?.sizes_assumed &&
      "No size was given, so the orders are only compared with one another",
    slow_hosts && `It uses ${counted(slow_hosts, "host")} marked slow`,
    ...hosts.flatMap((host) =>
      faults.has(host) ? [`Among its hosts, ${faults.get(host)?.text}`] : [],
    ),
  ];
  return h(
    "div",
    { id: "warnings" },
    texts.map(
      (text) => Boolean(text) && h("p", null, badge("notice", "note"), " ", sentence(`${text}`)),
    ),
  );
}

/** @param {Placement} placement */
function figures(placement) {
  const {
    relative,
    step_seconds,
    collision_seconds,
    training_step_seconds,
    evidence = {},
    job,
  } = placement;
  const flags = Object.keys(evidence)
    .filter((key) => evidence[key] === true)
    .map((key) => (key === "loaded" ? "measured under load" : key.replaceAll("_", " ")));
  return facts([
    ["State", placement.state === "advice" ? "advice: nothing is held" : placement.state],
    ["Expires", placement.state === "held" && placement.expires && when(placement.expires)],
    [
      "A step's communication",
      !relative &&
        typeof step_seconds === "number" &&
        h("span", { id: "step" }, duration(step_seconds)),
    ],
    ["Of that, collisions", !relative && Boolean(collision_seconds) && duration(collision_seconds)],
    [
      "A whole training step",
      typeof training_step_seconds === "number" && duration(training_step_seconds),
    ],
    ["Parameters", job?.parameters ? whole(job.parameters) : undefined],
    ["Rests on", placement.basis && `${placement.basis} wiring of snapshot ${placement.snapshot}`],
    ["Evidence", flags.join(", ")],
    ["Hosts in rank order", hostList(`hosts ${placement.id}`, placement.hosts)],
    ["Spares", placement.spares.length > 0 && hostList(`spares ${placement.id}`, placement.spares)],
  ]);
}

/** @param {Cluster} cluster @param {Placement} placement @param {Description} description */
function launchFile(cluster, placement, description) {
  const formats = description.paths[`${PLACEMENTS}/{id}/launch`].get.parameters.find(
    ({ name }) => name === "format",
  )?.schema.enum ?? ["hostfile"];
  const format = address.format ?? formats[0];
  /** @type {Answer<string>} */
  const file = use(
    apiPath(cluster, `placements/${placement.id}/launch?${query({ format })}`),
    cluster.snapshot,
  );
  return [
    h(
      "div.controls",
      null,
      chooser(
        "Format",
        "format",
        formats.map((word) => choice(word)),
      ),
      h(
        "span",
        { id: "save" },
        button(
          "Save the file",
          () => file.data && save(`${format}-${placement.id}`, file.data),
          !file.data,
        ),
      ),
      button("Save the answer as JSON", () =>
        save(`placement-${placement.id}.json`, JSON.stringify(placement, null, 2)),
      ),
    ),
    loaded(file, (text) => h("pre", { id: "launch", tabindex: 0 }, text)),
  ];
}

/** @param {Scope} scope @param {Placement} placement @param {Description} description */
function answer(scope, placement, description) {
  const { id, left_out = [] } = placement;
  /** @param {HTMLElement} element */
  const reveal = (element) => {
    if (!element.dataset.seen)
      requestAnimationFrame(() => element.scrollIntoView({ block: "nearest" }));
    element.dataset.seen = "yes";
  };
  return h(
    "div",
    { id: "placement", key: id },
    h(
      "div",
      { paint: reveal },
      card(
        `Placement ${id}`,
        warnings(scope.cluster, placement),
        h("div", { id: "explanation" }, explanation(placement)),
        figures(placement),
        left_out.length > 0 &&
          fold(`left ${id}`, `${counted(left_out.length, "host")} left out`, () =>
            paged(left_out, "left", (shown) =>
              table(
                ["Host", "Why"],
                shown.map(({ host, reason }) => [hostLink(host), reason]),
              ),
            ),
          ),
        h(
          "p.pager",
          null,
          link(to("tree", { job: id }), "Lay it over the shared links"),
          link(to("heat-map", { job: id }), "Lay it over the heat map"),
        ),
        holdButtons(scope, placement),
      ),
    ),
    card("Launch file", launchFile(scope.cluster, placement, description)),
  );
}

/** @param {Scope} scope */
export function placeView(scope) {
  /** @type {Answer<Description>} */
  const description = use("v1/openapi.json", 0);
  const placement = address.placement ? usePlacement(scope.cluster, address.placement) : undefined;
  return loaded(description, (data) => [
    card(
      "The job",
      scope.caller.role === "reader"
        ? faint("Placing needs the role user. Sign in with a token that has it.")
        : form(scope, data),
    ),
    placement && loaded(placement, (placed) => answer(scope, placed, data)),
  ]);
}
