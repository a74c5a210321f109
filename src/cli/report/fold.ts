/** The maximum length of a GitHub comment. */
export const MAX_COMMENT_LENGTH = 65_536;
/** Leaves room for the final line feed, and for a marker or a link that a workflow adds. */
const RESERVED_LENGTH = 512;
const SEPARATOR = "\n\n";

/** A part of a Markdown report. */
export interface FoldableBlock {
  /** The block's Markdown, from the most detailed form to the shortest. The last must have a bounded length. */
  forms: readonly string[];
  /** A block is folded only after all blocks of a lower priority have reached their shortest form. Default: 0. */
  priority?: number;
}

/** Joins `blocks`, and folds the longest of them until the result fits in `maxLength`. A string is never folded. */
export function foldToFit(
  blocks: readonly (FoldableBlock | string)[],
  maxLength: number = MAX_COMMENT_LENGTH - RESERVED_LENGTH,
): string {
  const states = blocks.map((block) =>
    typeof block === "string"
      ? { forms: [block], priority: 0 }
      : { forms: [...block.forms], priority: block.priority ?? 0 },
  );
  const getLength = ({ forms: [form] }: FoldableBlock): number => (form ? form.length + SEPARATOR.length : 0);
  let length = states.reduce((sum, state) => sum + getLength(state), 0);
  while (length > maxLength) {
    const [next] = states
      .filter(({ forms }) => forms.length > 1)
      .sort((a, b) => a.priority - b.priority || getLength(b) - getLength(a));
    if (!next) break;
    length -= getLength(next);
    next.forms.shift();
    length += getLength(next);
  }
  return states.flatMap(({ forms: [form] }) => form || []).join(SEPARATOR);
}

/**
 * Returns the forms of a block that lists `items`: all of them, then half as many each time, down to none. `format`
 * receives the items to show and the number of omitted ones.
 */
export function createHalvedForms<Item>(
  items: readonly Item[],
  format: (shown: readonly Item[], omittedCount: number) => string,
): string[] {
  const forms = [format(items, 0)];
  for (let count = items.length; count > 0;) {
    count = Math.floor(count / 2);
    forms.push(format(items.slice(0, count), items.length - count));
  }
  return forms;
}
