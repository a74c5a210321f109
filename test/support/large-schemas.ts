import type { Json } from "../../sandbox/api.ts";
import { buildCrd } from "./objects.ts";

const FILLER_FIELDS = Object.fromEntries(
  Array.from({ length: 200 }, (_, index) => [`filler${index}`, { type: "string", description: "text ".repeat(40) }]),
);

/** Returns a CRD with a schema of about 50 kB, whose `spec` also has the field schemas `fields`. */
export function buildCrdWithLargeSchema(group: string, kind: string, fields: Json = {}): Json {
  return buildCrd(group, kind, { type: "object", properties: { ...FILLER_FIELDS, ...fields } });
}

/** Returns the schema of the first version of `crd`, in whichever form it has. */
export function getFirstSchema(crd: Json): Json {
  return crd.spec.versions[0].schema.openAPIV3Schema;
}
