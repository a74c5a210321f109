import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { Ajv2020 } from "ajv/dist/2020.js";

// The published schema allows keys that a later release adds. This copy does not, so that none goes undocumented.
const schema = JSON.parse(
  readFileSync(new URL("../../docs/preview.schema.json", import.meta.url), "utf8"),
  (_, value) => (value?.type === "object" ? { ...value, additionalProperties: false } : value),
);
const validate = new Ajv2020({ allErrors: true }).compile(schema);

/** Asserts that `report`, parsed JSON, conforms to docs/preview.schema.json. Returns it. */
export function assertValidReport(report) {
  assert.ok(validate(report), JSON.stringify(validate.errors, undefined, 2));
  return report;
}

/** Returns a sorted line for each object of `report`, such as `delete Namespace old: data-loss, delete`. */
export function listReportedObjects({ objects }): string[] {
  return objects
    .map(({ action, kind, name, impact }) => {
      const types = [...new Set(impact.map(({ type }) => type))].sort().join(", ");
      return `${action} ${kind} ${name}${types && `: ${types}`}`;
    })
    .sort();
}

/** Returns the only record of the object `name`. */
export function getReportedObject({ objects }, name: string) {
  const records = objects.filter((object) => object.name === name);
  assert.equal(records.length, 1, `the report must have one record of ${name}.`);
  return records[0];
}
