import type { Json } from "../sandbox/api.ts";
import { mapRange } from "./workload.ts";

export const CRD_GROUP = "bench.example.com";

const FIELDS_PER_SECTION = 20;
const DESCRIPTION = "Controls one aspect of how the operator runs this component. When unset, the operator chooses. ";

function buildSectionSchema(sectionIndex: number): Json {
  const buildField = (index: number) => ({
    type: "string",
    description: `Setting ${sectionIndex}.${index}. ${DESCRIPTION.repeat(2)}`,
  });
  const properties = Object.fromEntries(mapRange(FIELDS_PER_SECTION, (index) => [`field${index}`, buildField(index)]));
  return { type: "object", description: DESCRIPTION, properties };
}

/** Returns a CRD whose JSON has a size of about `bytes`. As in real operators' CRDs, most of it is descriptions. */
export function buildLargeCrd(kind: string, bytes: number, group: string = CRD_GROUP): Json {
  const sectionCount = Math.ceil(bytes / JSON.stringify(buildSectionSchema(0)).length);
  const properties = Object.fromEntries(
    mapRange(sectionCount, (index) => [`section${index}`, buildSectionSchema(index)]),
  );
  const plural = `${kind.toLowerCase()}s`;
  const openAPIV3Schema = { type: "object", properties: { spec: { type: "object", properties } } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind, plural },
      versions: [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema } }],
    },
  };
}
