import { isObject, type Json } from "../util/json.ts";
import type { Path } from "../util/path.ts";
import { UNKNOWN } from "../util/properties.ts";

export type SchemaType = "object" | "array" | "string" | "integer" | "number" | "boolean" | "int-or-string" | "any";

/** A scalar format that the API server decodes more strictly than its JSON type. */
export type ScalarEncoding = "int32" | "bytes" | "time" | "micro-time";

/** The schema of one value in an object. References are resolved lazily, so traversal is cheap. */
export interface Schema {
  /** Returns the schema of the field or map entry `name`, or `undefined` if the schema does not describe it. */
  getField(name: string): Schema | undefined;
  /** Returns the declared field names. Empty for a map with arbitrary keys. */
  getFieldNames(): readonly string[];
  getItems(): Schema | undefined;
  readonly type: SchemaType;
  readonly encoding: ScalarEncoding | undefined;
  /** Whether the API server stores fields that have no schema, instead of pruning them. */
  readonly preservesUnknownFields: boolean;
  /** The fields that identify a list's items; `undefined` for an atomic list and for a set. */
  readonly listKeys: readonly string[] | undefined;
  /** The default value that the schema declares. */
  readonly defaultValue: Json | undefined;
  /** Always false in a custom resource, whose quantities the API server does not normalize. */
  readonly isQuantity: boolean;
  readonly isNullable?: boolean;
  /** Whether the API server omits `false`, `0`, `""`, `[]` or `{}`. OpenAPI lacks this; bundled schemas have it. */
  readonly omitsZero?: boolean;
}

/** A value in an object, with its schema and its parent. */
export interface SchemaNode extends PathNode {
  readonly value: Json;
  readonly schema: Schema;
  readonly parent: SchemaNode | undefined;
}

interface PathNode {
  readonly parent: PathNode | undefined;
  readonly step: string | number;
}

export function getNodePath(node: PathNode): Path {
  return node.parent ? [...getNodePath(node.parent), node.step] : [];
}

/** Calls `visit` for each value that has a schema and is not null or unknown. Descends only if it returns true. */
export function walkWithSchema(root: Json, rootSchema: Schema, visit: (node: SchemaNode) => boolean): void {
  const visitValue = (value: Json, schema?: Schema, parent?: SchemaNode, step: string | number = ""): void => {
    if (!schema || value === null || value === UNKNOWN) return;
    const node = { value, schema, parent, step };
    if (!visit(node)) return;
    if (Array.isArray(value)) {
      for (const [index, item] of value.entries()) visitValue(item, schema.getItems(), node, index);
    } else if (isObject(value)) {
      for (const name of Object.keys(value)) visitValue(value[name] as Json, schema.getField(name), node, name);
    }
  };
  visitValue(root, rootSchema);
}
