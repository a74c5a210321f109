import { getBuiltInKind } from "../kinds/built-in.ts";
import { getApiGroup, type KindRef } from "../kinds/object.ts";
import type { Json } from "../util/json.ts";
import meta from "./built-in/meta.generated.json" with { type: "json" };
import type { ScalarEncoding, Schema, SchemaType } from "./schema.ts";

/** One field of a built-in type, as scripts/generate-built-ins writes it. */
export interface BuiltInField {
  /** A scalar (`int32`, `quantity`, `any`) or a type name (`core/v1:Container`), optionally after `[]` or `{}`. */
  type: string;
  /** Whether the API server omits the zero value of this field: `false`, `0`, `""`, `[]` or `{}`. */
  omitsZero?: boolean;
  required?: boolean;
  listKeys?: string[];
  default?: Json;
}

export type BuiltInType = Record<string, BuiltInField>;

/** The types of one API group, in every version, and the other groups that they refer to. */
interface BuiltInGroup {
  uses: string[];
  types: Record<string, BuiltInType>;
}

/** Returns the API group in the type name `name`. The core group is `core`. */
export function getTypeGroup(name: string): string {
  return name.slice(0, name.indexOf("/"));
}

/** Returns `type` without its `[]` and `{}` prefixes. */
export function getElementType(type: string): string {
  return type.replace(/^(\[\]|\{\})*/, "");
}

const loadedTypes = new Map<string, BuiltInType>(Object.entries(meta.types));
const groupLoads = new Map<string, Promise<BuiltInGroup>>([["meta", Promise.resolve(meta)]]);

/** The types of all loaded API groups. `meta`, which custom resources also use, is always loaded. */
export const builtInTypes: ReadonlyMap<string, BuiltInType> = loadedTypes;

async function readGroup(group: string): Promise<BuiltInGroup> {
  const file: { default: BuiltInGroup } = await import(`./built-in/${group}.generated.json`, {
    with: { type: "json" },
  });
  for (const [name, type] of Object.entries(file.default.types)) loadedTypes.set(name, type);
  return file.default;
}

/** Adds the types of `groups` and of their transitive dependencies to `builtInTypes`. */
export async function loadBuiltInGroups(groups: Iterable<string>): Promise<void> {
  const requiredGroups = new Set(groups);
  for (const group of requiredGroups) {
    const { uses } = await groupLoads.getOrInsertComputed(group, readGroup);
    for (const dependency of uses) requiredGroups.add(dependency);
  }
}

const SCALARS: Readonly<Record<string, [SchemaType, ScalarEncoding?]>> = {
  string: ["string"],
  boolean: ["boolean"],
  number: ["number"],
  int32: ["integer", "int32"],
  int64: ["integer"],
  bytes: ["string", "bytes"],
  time: ["string", "time"],
  "micro-time": ["string", "micro-time"],
  quantity: ["string"],
  "int-or-string": ["int-or-string", "int32"],
  any: ["any"],
};

const schemasByField = new Map<BuiltInField, Schema>();

function createBuiltInSchema({ type: typeName, listKeys, default: defaultValue, omitsZero }: BuiltInField): Schema {
  const [type, encoding] = SCALARS[typeName] ?? [typeName.startsWith("[]") ? "array" : "object"];
  const fields = builtInTypes.get(typeName) ?? {};
  // The schema of a list's items or a map's values.
  const element = /^[[{]/.test(typeName) ? createBuiltInSchema({ type: typeName.slice(2) }) : undefined;
  return {
    type,
    encoding,
    listKeys,
    defaultValue,
    omitsZero,
    preservesUnknownFields: typeName === "any",
    isQuantity: typeName === "quantity",
    getField(name) {
      const field = Object.hasOwn(fields, name) ? fields[name] : undefined;
      if (!field) return type === "object" ? element : undefined;
      return schemasByField.getOrInsertComputed(field, createBuiltInSchema);
    },
    getFieldNames: () => Object.keys(fields),
    getItems: () => (type === "array" ? element : undefined),
  };
}

export const OBJECT_META_SCHEMA: Schema = createBuiltInSchema({ type: "meta/v1:ObjectMeta" });

/** Returns the bundled schema of a built-in `kind`, with the fields of all Kubernetes releases. Makes no request. */
export async function getBuiltInSchema(kind: KindRef): Promise<Schema | undefined> {
  if (!getBuiltInKind(kind)) return undefined;
  const group = getApiGroup(kind.apiVersion);
  await loadBuiltInGroups([group || "core"]);
  return createBuiltInSchema({ type: `${group ? "" : "core/"}${kind.apiVersion}:${kind.kind}` });
}
