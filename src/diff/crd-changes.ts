// Summarizes a change of a CRD by versions and fields, since its full diff can have thousands of lines.

import { formatTruncatedList } from "../util/format.ts";
import { asArray, asObject, type JsonObject } from "../util/json.ts";
import { formatPath, getAt, type Path } from "../util/path.ts";
import { diffObjects } from "./compare.ts";

/** Each field is a version and a path in a custom resource, such as `v1 spec.ports[*].name`. */
export interface CrdChanges {
  addedVersions: string[];
  removedVersions: string[];
  addedFields: string[];
  removedFields: string[];
  /** With the schema keywords that differ: `v1 spec.size (default, maximum)`. */
  changedFields: string[];
  /** The fields of which only the description differs. */
  redescribedFields: string[];
}

const MAX_LISTED_FIELDS = 20;
const ROOT_FIELD = "(root)";

/** Compares the version lists and schemas of two unpacked CRDs. Versions are matched by name. */
export function summarizeCrdChanges(before: JsonObject, after: JsonObject): CrdChanges {
  const [oldSchemas, newSchemas] = [getSchemasByVersion(before), getSchemasByVersion(after)];
  const changes: CrdChanges = {
    addedVersions: [...newSchemas.keys()].filter((version) => !oldSchemas.has(version)),
    removedVersions: [...oldSchemas.keys()].filter((version) => !newSchemas.has(version)),
    addedFields: [],
    removedFields: [],
    changedFields: [],
    redescribedFields: [],
  };
  for (const [version, newSchema] of newSchemas) {
    const oldSchema = oldSchemas.get(version);
    if (oldSchema) addSchemaChanges(changes, version, oldSchema, newSchema);
  }
  return changes;
}

/** Returns one line for each non-empty list of `changes`, with removals first. */
export function formatCrdChanges(changes: CrdChanges): string[] {
  const lists: [string, string[]][] = [
    ["removed versions", changes.removedVersions],
    ["removed fields", changes.removedFields],
    ["added versions", changes.addedVersions],
    ["added fields", changes.addedFields],
    ["changed fields", changes.changedFields],
    ["changed descriptions", changes.redescribedFields],
  ];
  return lists
    .filter(([, items]) => items.length > 0)
    .map(([title, items]) => `${title}: ${formatTruncatedList(items, MAX_LISTED_FIELDS)}`);
}

function getSchemasByVersion(crd: JsonObject): Map<string, JsonObject> {
  const versions = asArray(getAt(crd, "spec", "versions"));
  return new Map(versions.map((it) => [String(getAt(it, "name")), asObject(getAt(it, "schema", "openAPIV3Schema"))]));
}

function addSchemaChanges(changes: CrdChanges, version: string, before: JsonObject, after: JsonObject): void {
  const formatField = (path: Path): string => `${version} ${formatPath(path).replaceAll(".*", "[*]") || ROOT_FIELD}`;
  const keywordsByField = new Map<string, Set<string>>();
  for (const change of diffObjects(before, after, undefined)) {
    const { fieldPath, keyword } = splitSchemaPath(change.path);
    const fields = change.kind === "delete" ? changes.removedFields : changes.addedFields;
    if (change.kind === "update" || (keyword !== undefined && keyword !== "properties")) {
      keywordsByField.getOrInsert(formatField(fieldPath), new Set()).add(keyword ?? "type");
    } else if (keyword === undefined) {
      fields.push(formatField(fieldPath));
    } else {
      const names = Object.keys(asObject(change.before ?? change.after));
      fields.push(...names.map((name) => formatField([...fieldPath, name])));
    }
  }
  for (const [field, keywords] of [...keywordsByField].sort(([a], [b]) => a.localeCompare(b))) {
    if (keywords.size === 1 && keywords.has("description")) changes.redescribedFields.push(field);
    else changes.changedFields.push(`${field} (${[...keywords].sort().join(", ")})`);
  }
  changes.addedFields.sort();
  changes.removedFields.sort();
}

/** Splits a path in a schema into the field that it describes and, if it goes on, the keyword of that field's schema. */
function splitSchemaPath(path: Path, fieldPath: Path = []): { fieldPath: Path; keyword?: string } {
  const [keyword, name] = path;
  if (keyword === undefined) return { fieldPath };
  if (name !== undefined && keyword === "properties") return splitSchemaPath(path.slice(2), [...fieldPath, name]);
  if (name !== undefined && (keyword === "items" || keyword === "additionalProperties")) {
    return splitSchemaPath(path.slice(1), [...fieldPath, "*"]);
  }
  return { fieldPath, keyword: String(keyword) };
}
