import type { JsonObject } from "../util/json.ts";
import { getAt, type Path } from "../util/path.ts";
import { isSecretAt, type Properties } from "../util/properties.ts";

const OBJECT_NAME_PATHS: Path[] = [
  ["metadata", "name"],
  ["metadata", "namespace"],
];
const RELEASE_NAME_PATHS: Path[] = [["name"], ["namespace"]];
/** The words that precede a name in messages, besides the kinds of the stack's own objects. */
const DIAGNOSED_KINDS = ["Release", "Namespace", "Pod", "container", "ReplicaSet", "PersistentVolumeClaim"];
/** Matches the `web` of `Pod web` or the `shop/web` of `Deployment shop/web`, and captures the word before it. */
const LABEL_PATTERN = /(?<=\b([A-Za-z][A-Za-z\d]{0,62}) )[a-z\d][a-z\d./-]*/g;

/**
 * The names and namespaces that the engine stores and prints in plaintext, as part of resource IDs.
 *
 * A Secret often has such a name as a value, typically a user or database name. Masking it in `Deployment shop/web`
 * hides nothing, and reveals which name it equals. Everywhere else in a message, the value stays masked.
 */
export class PublicNames {
  readonly #names = new Set<string>();
  readonly #kinds = new Set(DIAGNOSED_KINDS);
  /** `KIND NAME` of each object that has no namespace. */
  readonly #unqualifiedLabels = new Set<string>();

  /** Adds the kind of an object that is not a resource of its own, such as one of a Release. */
  addKind(kind: string): void {
    this.#kinds.add(kind);
  }

  /** Adds the name and namespace in `properties`, those of an object or a Release, unless they are secret. */
  addIdentity(properties: Properties): void {
    const { data } = properties;
    if (typeof data.kind === "string") this.#kinds.add(data.kind);
    for (const path of getNamePaths(data)) {
      const name = getAt(data, ...path);
      if (typeof name === "string" && !isSecretAt(properties, path)) this.#names.add(name);
    }
    const isClusterScoped = typeof data.kind === "string" && !getAt(data, "metadata", "namespace");
    if (isClusterScoped) this.#unqualifiedLabels.add(`${data.kind} ${getAt(data, "metadata", "name")}`);
  }

  /** Returns whether the `length` characters at `index` in `text` are a public name, within an object's label. */
  isNameAt(text: string, index: number, length: number): boolean {
    const value = text.slice(index, index + length);
    if (!this.#isPartOfName(value)) return false;
    for (const { 0: label, 1: kind = "", index: start } of text.matchAll(LABEL_PATTERN)) {
      if (start > index) break;
      if (index + length > start + label.length) continue;
      const [namespace = "", name] = label.split("/");
      if (name !== undefined) return this.#kinds.has(kind) && this.#names.has(namespace);
      // A kind such as `Password` or `User` is also a word that precedes a credential in a log.
      return DIAGNOSED_KINDS.includes(kind) || this.#unqualifiedLabels.has(`${kind} ${label}`);
    }
    return false;
  }

  #isPartOfName(value: string): boolean {
    return this.#names.values().some((name) => `-${name}-`.includes(`-${value}-`));
  }
}

function getNamePaths(data: JsonObject): Path[] {
  if (typeof data.kind === "string") return OBJECT_NAME_PATHS;
  return typeof data.chart === "string" ? RELEASE_NAME_PATHS : [];
}

/** The public names of every resource that this process has read. They are added when properties are decoded. */
export const publicNames: PublicNames = new PublicNames();
