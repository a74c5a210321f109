import type { MergedRender } from "./checksums.ts";
import { type GeneratedField, getFieldValue, toScalarString } from "./generated-fields.ts";
import { decodeDeployed, type MergeState } from "./merge-state.ts";

/** A text in the object at `objectIndex` that another render of the chart would generate differently. */
export interface NewValue {
  objectIndex: number;
  text: string;
}

interface DerivedFields {
  checksumFields: readonly GeneratedField[];
  rolloutTriggers: readonly GeneratedField[];
}

/** Returns each generated value of `render` that is not preserved, and the whole text of each field that has one. */
export function findNewValues(
  state: MergeState,
  { checksumFields, rolloutTriggers }: DerivedFields,
  { objects, deployed }: MergedRender,
): NewValue[] {
  const getText = (field: GeneratedField): string => toScalarString(getFieldValue(objects, field)) ?? "";
  const isChanged = (field: GeneratedField): boolean => getText(field) !== toScalarString(deployed.getValue(field));
  const newSegments = state.values.flatMap(({ occurrences, deployedValue }) =>
    occurrences.flatMap((occurrence) => {
      const { field } = occurrence;
      const text = state.getFinalValue(occurrence);
      const isPreserved = text === deployedValue || text === decodeDeployed(occurrence);
      return isPreserved || !isChanged(field) ? [] : [{ field, text }];
    }),
  );
  // A checksum over preserved values is the same in each render.
  const derivedFields = [...rolloutTriggers, ...(newSegments.length > 0 ? checksumFields : [])].filter(isChanged);
  const fields = new Set([...newSegments.map(({ field }) => field), ...derivedFields]);
  return [...newSegments, ...fields.values().map((field) => ({ field, text: getText(field) }))]
    .filter(({ text }) => text !== "")
    .map(({ field, text }) => ({ objectIndex: field.objectIndex, text }));
}
