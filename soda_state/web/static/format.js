// Times, amounts and long text, in few characters.

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
  ["ms", 1],
];

export function duration(ms) {
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? UNITS.at(-1);
  const amount = Math.max(ms / size, 0);
  return `${amount < 10 ? Number(amount.toFixed(1)) : Math.round(amount)} ${unit}`;
}

/** Milliseconds since 1970. Older databases hold times with no zone, which are in UTC. */
export function moment(timestamp) {
  return Date.parse(/(Z|[+-]\d\d:\d\d)$/.test(timestamp) ? timestamp : `${timestamp}Z`);
}

export function ago(timestamp) {
  const ms = Date.now() - moment(timestamp);
  if (ms < 60_000) return "just now";
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? [];
  return unit ? `${Math.floor(ms / size)} ${unit} ago` : timestamp;
}

export function clockTime(ms, detail = {}) {
  const isToday = new Date(ms).toDateString() === new Date().toDateString();
  const day = isToday ? {} : { month: "short", day: "numeric" };
  return new Date(ms).toLocaleString([], { ...day, hour: "numeric", minute: "2-digit", ...detail });
}

export const since = (timestamp) => duration(Math.max(Date.now() - moment(timestamp), 1000));

export const money = (amount) =>
  amount.toLocaleString([], {
    minimumFractionDigits: 2,
    maximumFractionDigits: amount < 1 ? 4 : 2,
  });

export const dollars = (amount) => `$${money(amount)}`;

/** `in_progress` as "in progress". */
export const words = (name) => name.replaceAll("_", " ");

export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

export function count(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}

export function clip(text, length) {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}
