/** Returns `count` and `noun`, such as `1 Pod` or `3 Pods`. */
export function pluralize(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Joins the first `maxCount` of `items` and counts the rest: `a, b and 3 more`. */
export function formatTruncatedList(items: readonly string[], maxCount: number): string {
  return items.slice(0, maxCount).join(", ") + (items.length > maxCount ? ` and ${items.length - maxCount} more` : "");
}

/** Returns `text`, or its first `maxLength` characters and `...`. */
export function truncateText(text: string, maxLength: number): string {
  return text.length > maxLength ? `${text.slice(0, maxLength).toWellFormed()}...` : text;
}

/** Returns `text` with `width` spaces before each line. */
export function indentLines(text: string, width: number): string {
  return text.replace(/^/gm, " ".repeat(width));
}
