// All talk with the server. An answer is kept under the path that it was asked at, and a view reads
// only the paths of its own address, so a late or failed answer cannot land in another view.

import { address, query } from "./address.js";
import { redraw } from "./dom.js";

const REFRESH_MS = 10_000;
const FORGET_MS = 60_000;
const PATIENCE_MS = 90_000;

export class Problem extends Error {
  /** @param {string} message @param {number} [status] @param {string} [inFlags] @param {string} [code] */
  constructor(message, status = 0, inFlags = "", code = "") {
    super(message);
    this.status = status;
    this.inFlags = inFlags;
    this.code = code;
  }
}

/** @typedef {{method?: string, body?: object, headers?: Pairs, token?: string}} Call */

/** @type {Map<string, Answer<any> & {version?: unknown, asked?: number, used?: number}>} */
let answers = new Map();
/** @type {Map<string, {busy?: boolean, problem?: Problem}>} */
let actions = new Map();
/** @type {Set<Answer<unknown>>} */
export const liveInView = new Set();
let beat = 0;

export const session = { token: sessionStorage.getItem("token") ?? "", refusal: "" };

/** Forgets all that the last caller saw. @param {string} token @param {string} [refusal] */
export function changeToken(token, refusal = "") {
  Object.assign(session, { token, refusal });
  if (token) sessionStorage.setItem("token", token);
  else sessionStorage.removeItem("token");
  answers = new Map();
  actions = new Map();
  redraw();
}

/** JSON, or else text. It fails with a Problem. @param {string} path @param {Call} [call] @returns {Promise<any>} */
export async function ask(path, { method = "GET", body, headers, token = session.token } = {}) {
  let response, answer;
  try {
    response = await fetch(path, {
      method,
      body: body && JSON.stringify(body),
      headers: { ...headers, ...(token && { Authorization: `Bearer ${token}` }) },
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    answer = await (/json/.test(response.headers.get("Content-Type") ?? "")
      ? response.json()
      : response.text());
  } catch {
    throw new Problem("The server did not answer.");
  }
  if (response.ok) return answer;
  if (response.status === 401 && token && token === session.token) changeToken("", answer.detail);
  const detail = answer.detail ?? `The server answered with status ${response.status}.`;
  throw new Problem(detail, response.status, answer.detail_in_flags, answer.code);
}

/** @param {string} path @returns {Promise<unknown[]>} */
export async function everyItem(path) {
  const items = [];
  for (let cursor; ;) {
    const page = await ask(`${path}?${query({ limit: 1000, cursor })}`);
    items.push(...page.items);
    if (!(cursor = page.next)) return items;
  }
}

/** What is known of a path so far. It is asked again for another `version`, and after a failure.
 * @param {string} path @param {unknown} version @param {(path: string) => Promise<unknown>} [load]
 * @returns {Answer<any>} */
export function use(path, version, load = ask) {
  const entry = answers.get(path) ?? {};
  answers.set(path, entry);
  entry.used = Date.now();
  const outdated =
    entry.asked === undefined ||
    entry.version !== version ||
    (entry.problem && entry.asked !== beat);
  if (outdated && !entry.pending) {
    Object.assign(entry, { version, asked: beat, pending: true });
    load(path)
      .then(
        (data) => ({ data, problem: undefined, at: Date.now() }),
        (problem) => ({ problem }),
      )
      .then((outcome) => Object.assign(entry, outcome, { pending: false }))
      .then(redraw);
  }
  return entry;
}

/** For what changes without a new snapshot. @param {string} path @param {(path: string) => Promise<unknown>} [load] */
export function useLive(path, load) {
  const answer = use(path, beat, load);
  liveInView.add(answer);
  return answer;
}

export function refresh() {
  beat++;
  redraw();
}

setInterval(() => {
  if (document.hidden) return;
  refresh();
  queueMicrotask(() =>
    answers.forEach(({ used = 0 }, path) => used < Date.now() - FORGET_MS && answers.delete(path)),
  );
}, REFRESH_MS);
document.addEventListener("visibilitychange", () => document.hidden || refresh());

/** @param {string} name */
export const action = (name) => actions.get(name) ?? {};

/** Does nothing while the action of this name is under way. @param {string} name @param {() => Promise<void>} work */
export async function act(name, work) {
  if (action(name).busy) return;
  /** @type {{busy?: boolean, problem?: Problem}} */
  const state = { busy: true };
  actions.set(name, state);
  redraw();
  await work().catch((problem) => (state.problem = problem));
  state.busy = false;
  refresh();
}

/** @param {Cluster} cluster @param {string} rest */
export const apiPath = (cluster, rest) => `v1/clusters/${encodeURIComponent(cluster.name)}/${rest}`;

/** @param {Cluster} cluster @param {string} rest @param {Changes} [more] */
export const viewPath = (cluster, rest, more) =>
  `ui/clusters/${encodeURIComponent(cluster.name)}/${rest}?${query({ snapshot: address.snapshot, ...more })}`;

/** What is measured changes only with these. @param {Cluster} cluster */
export const versionOf = (cluster) => `${address.snapshot ?? cluster.snapshot} ${cluster.baseline}`;

/** Reading history takes longer, so the snapshot's own faults stand in until it has come, or for as
 * long as it is `deferred`.
 * @param {Cluster} cluster @param {{host?: string, deferred?: boolean}} [wish]
 * @returns {Answer<Health> & {withHistory: Answer<Health>}} */
export function useHealth(cluster, { host, deferred } = {}) {
  const present = use(viewPath(cluster, "health", { host, history: 0 }), versionOf(cluster));
  const path = viewPath(cluster, "health", { host });
  const withHistory = !present.data
    ? present
    : deferred
      ? (answers.get(path) ?? {})
      : use(path, versionOf(cluster));
  if (withHistory.data && !withHistory.problem) return { ...withHistory, withHistory };
  return {
    ...present,
    withHistory: { problem: withHistory.problem, pending: withHistory.pending },
  };
}

/** @param {Cluster} cluster @returns {Answer<Fabric>} */
export const useFabric = (cluster) => use(viewPath(cluster, "fabric"), versionOf(cluster));

/** @param {Cluster} cluster @returns {Answer<Diagnosis>} */
export const useDiagnosis = (cluster) =>
  use(
    apiPath(cluster, `diagnosis?${query({ snapshot: address.snapshot })}`),
    versionOf(cluster),
    (path) => ask(path, { method: "POST" }),
  );

/** @param {Cluster} cluster @returns {Answer<Reservation[]>} */
export const useReservations = (cluster) => useLive(apiPath(cluster, "reservations"), everyItem);

/** @param {Cluster} cluster @returns {Answer<string[]>} */
export const useHeld = (cluster) => useLive(viewPath(cluster, "held"));

/** An id finds its placement under any cluster's path, so another cluster's is refused here.
 * @param {Cluster} cluster @param {string} id @returns {Answer<Placement>} */
export const usePlacement = (cluster, id) =>
  useLive(apiPath(cluster, `placements/${encodeURIComponent(id)}`), async (path) => {
    const placement = await ask(path);
    if (placement.cluster !== cluster.name)
      throw new Problem(`Placement ${id} is in cluster ${placement.cluster}.`);
    return placement;
  });
