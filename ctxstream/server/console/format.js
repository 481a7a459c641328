const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const PERCENT = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 });
const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const NONE = "–";
export const number = (value) => (value == null ? NONE : WHOLE.format(value));
export const percent = (share) => (share == null ? NONE : PERCENT.format(share));
export const time = (iso) => TIME.format(new Date(iso));
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
