// The whole view is in the address, after its "#".

import { redraw } from "./dom.js";

/** @returns {Record<string, string | undefined>} */
const read = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export let address = read();

addEventListener("hashchange", () => {
  const { cluster, view } = address;
  address = read();
  redraw();
  if (address.cluster !== cluster || address.view !== view) {
    scrollTo(0, 0);
    queueMicrotask(() => document.querySelector("main")?.focus({ preventScroll: true }));
  }
});

/** Leaves out what is empty. @param {Changes} values */
export const query = (values) =>
  new URLSearchParams(
    Object.entries(values).flatMap(([key, value]) =>
      (value ?? "") === "" ? [] : [[key, `${value}`]],
    ),
  ).toString();

/** This view with changes. @param {Changes} changes */
export const here = (changes) => `#${query({ ...address, ...changes })}`;

/** Another view of this cluster and snapshot. @param {string} view @param {Changes} [more] */
export const to = (view, more) =>
  `#${query({ cluster: address.cluster, snapshot: address.snapshot, view, ...more })}`;

/** @param {Changes} changes */
export function go(changes) {
  location.hash = here(changes);
  address = read();
  redraw();
}

/** The same, with no step in the browser's history: for typing. @param {Changes} changes */
export function amend(changes) {
  const hash = here(changes);
  address = Object.fromEntries(new URLSearchParams(hash.slice(1)));
  redraw();
  history.replaceState(null, "", hash);
}
