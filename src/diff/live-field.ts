import type { Schema } from "../schema/schema.ts";
import { asArray, asObject, asString, getField, isObject, type Json, type JsonObject } from "../util/json.ts";
import { formatPath, getAt, type Path } from "../util/path.ts";
import { matchListItems } from "./match-list-items.ts";

/** One entry of `managedFields`. The same name is two managers if it has both applied and updated. */
export interface FieldManager {
  name: string;
  isApplyOperation: boolean;
  /** When the manager last changed any of its fields, in RFC 3339 format. */
  time?: string | undefined;
}

interface Owner {
  manager: FieldManager;
  /** This field's node in the manager's `fieldsV1` tree. */
  fields: JsonObject;
}

/** A field of a live object, with its schema and its field managers. `value` is undefined if the field is absent. */
export class LiveField {
  readonly value: Json | undefined;
  readonly path: Path;
  readonly schema: Schema | undefined;
  readonly #owners: Owner[];
  #items: LiveField[] | undefined;

  private constructor(value: Json | undefined, path: Path, schema: Schema | undefined, owners: Owner[]) {
    this.value = value;
    this.path = path;
    this.schema = schema;
    this.#owners = owners;
  }

  static fromObject(object: JsonObject, schema: Schema | undefined): LiveField {
    const owners = asArray(getAt(object, "metadata", "managedFields")).map((entry) => ({
      manager: {
        name: asString(getField(entry, "manager")) ?? "",
        isApplyOperation: getField(entry, "operation") === "Apply",
        time: asString(getField(entry, "time")),
      },
      fields: asObject(getField(entry, "fieldsV1")),
    }));
    return new LiveField(object, [], schema, owners);
  }

  getField(name: string): LiveField {
    const owners = this.#owners.flatMap(({ manager, fields }) => {
      const child = getField(fields, `f:${name}`);
      return isObject(child) ? [{ manager, fields: child }] : [];
    });
    return new LiveField(getField(this.value, name), [...this.path, name], this.schema?.getField(name), owners);
  }

  getItems(): LiveField[] {
    if (this.#items) return this.#items;
    const values = asArray(this.value);
    const owners = values.map((): Owner[] => []);
    for (const { manager, fields } of this.#owners) {
      const itemKeys = Object.keys(fields).filter((key) => /^[kv]:/.test(key));
      const indexes = this.matchItems(itemKeys.map((key) => JSON.parse(key.slice(2))));
      for (const [i, key] of itemKeys.entries()) {
        owners[indexes[i] ?? -1]?.push({ manager, fields: asObject(fields[key]) });
      }
    }
    const schema = this.schema?.getItems();
    this.#items = values.map((item, i) => new LiveField(item, [...this.path, i], schema, owners[i] ?? []));
    return this.#items;
  }

  /** The list's keys, empty for a set. They are read from `managedFields`, so custom kinds need no schema. */
  get listKeys(): readonly string[] | undefined {
    for (const { fields } of this.#owners) {
      const itemKey = Object.keys(fields).find((key) => /^[kv]:/.test(key));
      if (itemKey) return itemKey.startsWith("k") ? Object.keys(JSON.parse(itemKey.slice(2))) : [];
    }
    return this.schema?.listKeys;
  }

  /** Returns the index in `list` of each of `items`, matched by this field's list keys. */
  matchItems(items: readonly Json[], list: Json | undefined = this.value): (number | undefined)[] {
    return matchListItems(items, asArray(list), this.listKeys ?? [], this.schema?.getItems());
  }

  /** Returns the live item that matches each of `items`. */
  findLiveItems(items: readonly Json[]): (LiveField | undefined)[] {
    return this.matchItems(items).map((index) => this.getItems()[index ?? -1]);
  }

  /** Returns the item of `list` that matches each of `items`. */
  findItems(items: readonly Json[], list: Json | undefined): (Json | undefined)[] {
    return this.matchItems(items, list ?? []).map((index) => asArray(list)[index ?? -1]);
  }

  /** The managers of this value or of any part of it. */
  get managers(): FieldManager[] {
    return this.#owners.map(({ manager }) => manager);
  }

  /** Whether the value is managed atomically. */
  get isAtomic(): boolean {
    const isLeaf = this.#owners.length > 0 && this.#owners.every(({ fields }) => Object.keys(fields).length === 0);
    const isEmptyMap = isObject(this.value) && Object.keys(this.value).length === 0;
    return isLeaf && !isEmptyMap && this.path.length > 0;
  }

  /** The path, with the name of a list item that has one: `spec.containers[0].env[2] (DEBUG)`. */
  get label(): string {
    const name = typeof this.path.at(-1) === "number" ? asString(getField(this.value, "name")) : undefined;
    return formatPath(this.path) + (name ? ` (${name})` : "");
  }
}
