// Numbers and times for people to read. Times are in microseconds.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const around = ({ start, end }, margin) => [start - margin * (end - start), end + margin * (end - start)];
export const count = (n) => n.toLocaleString("en-US");
export const countOf = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const number = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
export const percent = (share) => (share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`);

const UNITS = [[999.5, 1, "µs"], [999500, 1e3, "ms"], [6e8, 1e6, "s"], [Infinity, 6e7, "min"]];

export function duration(time) {
  const [, unit, name] = UNITS.find(([below]) => time < below);
  return time === 0 ? "0" : `${number(time / unit)} ${name}`;
}

// CLOCK_STEPS are the distances between ticks that look round on a clock.
export const CLOCK_STEPS = [
  ...[1e1, 1e2, 1e3, 1e4, 1e5].flatMap((unit) => [unit, 2 * unit, 5 * unit]),
  ...[1e6, 6e7].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((n) => n * unit)),
  ...[1, 2, 3, 6, 12, 24, 48, 168, 720, 8760].map((hours) => hours * 36e8),
];

// clock writes a time since 1970 in UTC, finely enough to tell it from one a step away.
export function clock(time, step) {
  const text = new Date(Math.floor(time / 1e3)).toISOString();
  if (step >= 216e8) return `${text.slice(5, 10)} ${text.slice(11, 16)}`;
  const digits = clamp(6 - Math.floor(Math.log10(step)), 0, 6);
  const fraction = String(Math.floor(time % 1e6)).padStart(6, "0").slice(0, digits);
  return text.slice(11, 19) + (digits ? `.${fraction}` : "");
}
