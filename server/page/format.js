// Numbers and dates, in the units and digits of the command line.

/** @typedef {number | null | undefined} Figure */

/** @param {[number, string][]} units the largest first @returns {(value: Figure) => string} */
const inUnits = (units) => (value) => {
  if (typeof value !== "number") return "unknown";
  const [size, name] = units.find(([least]) => (value || 1) >= least) ?? units[units.length - 1];
  return `${Number((value / size).toPrecision(3))} ${name}`;
};

export const rate = inUnits([
  [1e3, "Tbit/s"],
  [1, "Gbit/s"],
  [1e-3, "Mbit/s"],
  [1e-6, "kbit/s"],
]);
export const duration = inUnits([
  [3600, "h"],
  [60, "min"],
  [1, "s"],
  [1e-3, "ms"],
  [1e-6, "us"],
]);
export const latency = inUnits([
  [1e6, "s"],
  [1e3, "ms"],
  [1, "us"],
]);

/** @param {Metric} metric */
export const unitOf = (metric) => (metric === "bandwidth" ? rate : latency);

/** @param {number} value */
export const whole = (value) => value.toLocaleString("en");

/** @param {number} value @param {string} noun */
export const counted = (value, noun) => `${whole(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Orders "gpu9" before "gpu10". */
export const naturally = new Intl.Collator("en", { numeric: true }).compare;

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;

/** @param {string} iso */
export const date = (iso) => `${iso.slice(0, 10)} ${iso.slice(11, 16)} UTC`;

const RELATIVE = new Intl.RelativeTimeFormat("en");
/** @type {[number, Intl.RelativeTimeFormatUnit][]} */
const SPANS = [
  [86400, "day"],
  [3600, "hour"],
  [60, "minute"],
];

/** @param {string | number} time */
export function ago(time) {
  const seconds = (new Date(time).getTime() - Date.now()) / 1000;
  const span = SPANS.find(([size]) => Math.abs(seconds) >= (size === 60 ? 1 : 2) * size);
  if (span) return RELATIVE.format(Math.round(seconds / span[0]), span[1]);
  return seconds > 1 ? "in under a minute" : "just now";
}

/** A first word with digits or signs is a name, and keeps its spelling. @param {string} text */
export const sentence = (text) =>
  text.replace(/^[a-z](?=[a-z]*[ ,:;])/, (first) => first.toUpperCase()) +
  (/[.?]$/.test(text) ? "" : ".");

/** @param {Link} link */
export function linkRate({ up_gbit: up, down_gbit: down, origin }) {
  const rates = rate(up) === rate(down) ? rate(up) : `${rate(up)} up, ${rate(down)} down`;
  return origin === "at-least" ? `at least ${rates}` : `${rates}, ${origin}`;
}

/** Takes off what all the names start and end with, so that long ones still differ where they are cut.
 * @param {string[]} names @returns {(name: string) => string} */
export function shortener(names) {
  const [first = ""] = names;
  if (names.length < 2 || names.every((name) => name.length <= 12)) return (name) => name;
  let head = first.length,
    tail = first.length;
  for (const name of names) {
    while (!name.startsWith(first.slice(0, head))) head--;
    while (!name.endsWith(first.slice(first.length - tail))) tail--;
  }
  head = first.slice(0, head).search(/[^-._]*$/);
  tail = first.slice(first.length - tail).replace(/^[^-._]*/, "").length;
  return (name) => {
    const middle = name.slice(head, name.length - tail);
    return middle ? `${head ? "…" : ""}${middle}${tail ? "…" : ""}` : name;
  };
}
