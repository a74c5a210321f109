import { asObject, isDeepEqual, isObject, type Json, type JsonObject, mapFields, omit } from "../util/json.ts";
import { getAt, isWithin, type Path } from "../util/path.ts";
import type { Properties } from "../util/properties.ts";
import type { Schema } from "./schema.ts";

/** Pulumi rejects a property named `pulumi` at any depth. Every resource already has `id` and `urn`. */
const RESERVED_NAMES = ["pulumi"];
const TOP_LEVEL_RESERVED_NAMES = [...RESERVED_NAMES, "id", "urn"];

/**
 * Returns the SDK name of each of `names` that a generated SDK must rename: reserved names, invalid identifiers, and
 * the second of two names that collide in Python.
 */
export function getSdkNames(names: readonly string[], isTopLevel: boolean): Map<string, string> {
  const toPythonName = (name: string): string => name.replace(/(?<=[a-z\d])(?=[A-Z])|-/g, "_").toLowerCase();
  const usedNames = new Set(isTopLevel ? TOP_LEVEL_RESERVED_NAMES : RESERVED_NAMES);
  const invalidNames = names.toSorted().filter((name) => {
    const isValid = /^[$_]*[a-z][\w-]*$/i.test(name) && !usedNames.has(toPythonName(name));
    if (isValid) usedNames.add(toPythonName(name));
    return !isValid;
  });
  return new Map(
    invalidNames.map((name) => {
      let sdkName = name.replace(/\W/g, "_").replace(/^(?!_*[a-z])/i, "field_");
      while (usedNames.has(toPythonName(sdkName))) sdkName += "_";
      usedNames.add(toPythonName(sdkName));
      return [name, sdkName];
    }),
  );
}

/** Returns a custom resource's inputs with SDK names replaced by the CRD's names: `pulumi_` becomes `pulumi`. */
export function withServerNames({ data, secrets }: Properties, schema: Schema): Properties {
  const renamePath = (path: Path): Path => {
    let current: Schema | undefined = schema;
    return path.map((step, depth) => {
      const parent = asObject(getAt(data, ...path.slice(0, depth)));
      const name = typeof step === "string" && current ? getServerName(step, parent, current, depth === 0) : step;
      current = typeof name === "number" ? current?.getItems() : current?.getField(name);
      return name;
    });
  };
  return { data: asObject(renameFields(data, schema, true)), secrets: secrets.map(renamePath) };
}

function renameFields(value: Json, schema: Schema | undefined, isTopLevel = false): Json {
  if (Array.isArray(value)) return value.map((item) => renameFields(item, schema?.getItems()));
  if (!schema || !isObject(value)) return value;
  const entries = Object.entries(value).map(([key, child]) => {
    const name = getServerName(key, value, schema, isTopLevel);
    return [name, renameFields(child, schema.getField(name))];
  });
  return Object.fromEntries(entries);
}

function getServerName(key: string, parent: JsonObject, schema: Schema, isTopLevel: boolean): string {
  if (!key.includes("_") || schema.getField(key)) return key;
  const [name] = getRenamedFields(schema, isTopLevel).find(([, sdkName]) => sdkName === key) ?? [];
  return name === undefined || Object.hasOwn(parent, name) ? key : name;
}

/** Returns the outputs with a copy of each renamed field under its SDK name. The original stays for other readers. */
export function withSdkCopies({ data, secrets }: Properties, schema: Schema): Properties {
  const secretPaths = [...secrets];
  const addCopies = (value: Json, schema: Schema | undefined, path: Path): Json => {
    if (Array.isArray(value)) return value.map((item, index) => addCopies(item, schema?.getItems(), [...path, index]));
    if (!schema || !isObject(value)) return value;
    const result = mapFields(value, (child, name) => addCopies(child, schema.getField(name), [...path, name]));
    for (const [name, sdkName] of getRenamedFields(schema, path.length === 0)) {
      if (!Object.hasOwn(value, name) || Object.hasOwn(value, sdkName)) continue;
      result[sdkName] = result[name] as Json;
      const nestedPaths = secretPaths.filter((secret) => isWithin(secret, [...path, name]));
      secretPaths.push(...nestedPaths.map((secret) => secret.with(path.length, sdkName)));
    }
    return result;
  };
  return { data: asObject(addCopies(data, schema, [])), secrets: secretPaths };
}

/** Removes the copies that `withSdkCopies` added. */
export function withoutSdkCopies({ data, secrets }: Properties, schema: Schema): Properties {
  const removeCopies = (value: Json, schema: Schema | undefined, isTopLevel = false): Json => {
    if (Array.isArray(value)) return value.map((item) => removeCopies(item, schema?.getItems()));
    if (!schema || !isObject(value)) return value;
    const copies = getRenamedFields(schema, isTopLevel).flatMap(([name, sdkName]) =>
      isDeepEqual(getAt(value, name), getAt(value, sdkName)) ? sdkName : [],
    );
    return mapFields(omit(value, copies), (child, name) => removeCopies(child, schema.getField(name)));
  };
  return { data: asObject(removeCopies(data, schema, true)), secrets };
}

function getRenamedFields(schema: Schema, isTopLevel: boolean): [name: string, sdkName: string][] {
  return [...getSdkNames(schema.getFieldNames(), isTopLevel)];
}
