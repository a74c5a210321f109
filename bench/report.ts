/** Returns the median of `values`, or NaN if there are none. Throughout the benchmark, NaN means "not measured". */
export function getMedian(values: number[] = []): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

/** Formats `value` with `digits` decimal places, or as "-" if it is not finite. */
export const formatNumber = (value: number, digits = 0): string =>
  Number.isFinite(value) ? value.toFixed(digits) : "-";

/** Returns the table cell that says whether `value` is within `limit`. */
export function formatGoalStatus(value: number, limit: number): string {
  if (Number.isNaN(value) || Number.isNaN(limit)) return "-";
  return value <= limit ? "met" : "**missed**";
}

/** One table of the report. */
export interface Table {
  title: string;
  header: string[];
  rows: string[][];
  notes: string[];
}

export function createTable(title: string, header: string[], rows: string[][], notes: string[] = []): Table {
  return { title, header, rows, notes };
}

export function toMarkdown({ title, header, rows, notes }: Table): string {
  const lines = [header, header.map((_, column) => (column === 0 ? "---" : "--:")), ...rows];
  const table = lines.map((cells) => `| ${cells.join(" | ")} |`).join("\n");
  return [`### ${title}`, table, ...notes].join("\n\n");
}

export const toFileName = (title: string): string => title.toLowerCase().replace(/[^a-z0-9]+/g, "-");
