/** A node with more strings than this is split by their next character. */
const MAX_BUCKET_SIZE = 8;

interface TrieNode {
  /** If the node has `children`, only the string that ends at it. */
  strings: Set<string>;
  children?: Map<string, TrieNode>;
}

const createNode = (): TrieNode => ({ strings: new Set() });

/** A burst trie: the cost of a search does not grow with the number of strings, even if they share a long prefix. */
export class PrefixIndex {
  readonly #prefixLength: number;
  readonly #nodesByPrefix = new Map<string, TrieNode>();

  /** No string may be shorter than `prefixLength`. */
  constructor(prefixLength: number) {
    this.#prefixLength = prefixLength;
  }

  get isEmpty(): boolean {
    return this.#nodesByPrefix.size === 0;
  }

  add(value: string): void {
    const node = this.#nodesByPrefix.getOrInsertComputed(value.slice(0, this.#prefixLength), createNode);
    insertString(node, this.#prefixLength, value);
  }

  /** Returns the length of the longest string that starts at `index` in `text` and that `accepts`, or 0. */
  getMatchLength(
    text: string,
    index: number,
    accepts: (text: string, index: number, length: number) => boolean,
  ): number {
    let maxLength = 0;
    let node = this.#nodesByPrefix.get(text.slice(index, index + this.#prefixLength));
    for (let depth = this.#prefixLength; node; depth++) {
      if (node.strings.size > MAX_BUCKET_SIZE) splitNode(node, depth);
      for (const value of node.strings) {
        const isLongerMatch = value.length > maxLength && text.startsWith(value, index);
        if (isLongerMatch && accepts(text, index, value.length)) maxLength = value.length;
      }
      node = node.children?.get(text.charAt(index + depth));
    }
    return maxLength;
  }
}

/** Adds `value` at or below `start`, the node for its first `startDepth` characters. */
function insertString(start: TrieNode, startDepth: number, value: string): void {
  let node = start;
  for (let depth = startDepth; node.children && depth < value.length; depth++) {
    node = node.children.getOrInsertComputed(value.charAt(depth), createNode);
  }
  node.strings.add(value);
}

function splitNode(node: TrieNode, depth: number): void {
  const { strings } = node;
  node.strings = new Set();
  node.children = new Map();
  for (const value of strings) insertString(node, depth, value);
}
