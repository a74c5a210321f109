import { isSecret } from "../../kinds/config-maps-and-secrets.ts";
import type { Json, JsonObject } from "../../util/json.ts";
import { withAt } from "../../util/path.ts";
import { formatMessage } from "../../util/provider-error.ts";
import type { DeployedObjects } from "./deployed-objects.ts";
import { extractSegmentValues } from "./extract-segments.ts";
import { type GeneratedField, toScalarString } from "./generated-fields.ts";
import { type GeneratedSegment, joinSegments, type Segment, type SegmentKind } from "./segments.ts";

/** A generated segment, and the encoded text that is deployed in it. */
export type Occurrence = { field: GeneratedField; segment: GeneratedSegment; deployedText: string | undefined };

/** The segments of the actual render that have the same value. */
export interface GeneratedValue {
  kind: SegmentKind;
  newValue: string;
  /** The placeholder of the first occurrence. */
  placeholder: string;
  /** In order of priority: a whole key of a Secret, a part of a Secret, any other object. */
  occurrences: [Occurrence, ...Occurrence[]];
  /** The value of the first occurrence that is deployed. */
  deployedValue: string | undefined;
  shouldRenew: boolean;
}

/** A text as it is in the actual render, and as it is with the random values in it preserved. */
export type Expansion = Record<"rendered" | "final", string>;

export interface Warning {
  message: string;
  objectIndex: number;
  /** The warning assumes that an object is absent, but a transform may have renamed it. */
  isTentative?: boolean;
}

export function createWarning({ objectIndex }: GeneratedField, firstLine: string, ...otherLines: string[]): Warning {
  return { message: formatMessage(firstLine, ...otherLines), objectIndex };
}

/** The generated values of one render, and the decisions made about them so far. */
export class MergeState {
  readonly values: GeneratedValue[];
  readonly deployed: DeployedObjects;
  /** The preserved text of each segment. A segment without an entry has its new value. */
  readonly replacements: Map<GeneratedSegment, string> = new Map();
  readonly warnings: Warning[] = [];
  readonly #fields: readonly GeneratedField[];

  constructor(fields: GeneratedField[], deployed: DeployedObjects, shouldRenew: (field: GeneratedField) => boolean) {
    this.#fields = fields;
    this.deployed = deployed;
    const allOccurrences = fields
      .toSorted((a, b) => getPriority(b) - getPriority(a))
      .flatMap((field) => {
        const text = toScalarString(deployed.getValue(field)) ?? "";
        const parent = deployed.getValue({ ...field, path: field.path.slice(0, -1) });
        const searchText = Array.isArray(parent) ? parent.map(toScalarString).join("\n") : text;
        const texts = extractSegmentValues(field.segments, text, searchText);
        return field.generatedSegments.map((segment) => ({ field, segment, deployedText: texts.get(segment) }));
      });
    // Equal results of `now` are a coincidence, not a shared value.
    const groups = Map.groupBy(allOccurrences, ({ segment }) =>
      segment.kind === "time" || segment.kind === "unexplained" ? segment : `${segment.kind} ${segment.value}`,
    );
    this.values = ([...groups.values()] as GeneratedValue["occurrences"][]).map((occurrences) => ({
      kind: occurrences[0].segment.kind,
      newValue: occurrences[0].segment.value,
      placeholder: occurrences[0].segment.placeholder,
      occurrences,
      deployedValue: occurrences.map(decodeDeployed).find((value) => value !== undefined),
      shouldRenew: occurrences.some(({ field }) => shouldRenew(field)),
    }));
  }

  getValues(...kinds: SegmentKind[]): GeneratedValue[] {
    return this.values.filter(({ kind }) => kinds.includes(kind));
  }

  /** Returns the decoded value that `occurrence` has with the decisions so far. */
  getFinalValue({ segment }: Occurrence): string {
    return segment.encoding.decode(this.replacements.get(segment) ?? segment.text);
  }

  /**
   * Returns what `stubbed`, a text of the deterministic render, may be in the actual render and with the decisions so
   * far: with each random value in turn in place of its placeholder, and last unchanged.
   */
  listExpansions(stubbed: string): Expansion[] {
    const expansions = this.getValues("random")
      .filter(({ placeholder }) => stubbed.includes(placeholder))
      .map(({ placeholder, newValue, occurrences }) => ({
        rendered: stubbed.replace(placeholder, () => newValue),
        final: stubbed.replace(placeholder, () => this.getFinalValue(occurrences[0])),
      }));
    return [...expansions, { rendered: stubbed, final: stubbed }];
  }

  /** Sets `occurrences` to `value`. An occurrence in which it is already deployed retains its escaping. */
  setValue(occurrences: readonly Occurrence[], value: string): void {
    for (const occurrence of occurrences) {
      const { segment, deployedText = "" } = occurrence;
      const isDeployed = segment.kind !== "pem" && decodeDeployed(occurrence) === value;
      this.replacements.set(segment, isDeployed ? deployedText : segment.encoding.encode(value));
    }
  }

  /** Returns the objects of the `actual` render with the decisions so far. */
  applyTo(actual: readonly JsonObject[]): JsonObject[] {
    return withFieldValues(actual, this.#fields, ({ actualValue, segments }) => {
      if (segments.length === 0) return actualValue;
      const text = joinSegments(segments, this.replacements);
      return typeof actualValue === "number" && String(Number(text)) === text ? Number(text) : text;
    });
  }
}

export function decodeDeployed({ segment, deployedText }: Occurrence): string | undefined {
  return deployedText && segment.encoding.decode(deployedText);
}

/** Returns the field of each occurrence of `values`. */
export function listFields(values: readonly GeneratedValue[]): GeneratedField[] {
  return [...new Set(values.flatMap(({ occurrences }) => occurrences.map(({ field }) => field)))];
}

/** Returns `objects` with each of `fields` set to the result of `getValue`. Unchanged objects are not copied. */
export function withFieldValues(
  objects: readonly JsonObject[],
  fields: readonly GeneratedField[],
  getValue: (field: GeneratedField, fieldIndex: number) => Json,
): JsonObject[] {
  const result = [...objects];
  for (const [fieldIndex, field] of fields.entries()) {
    const { objectIndex, path, actualValue } = field;
    const value = getValue(field, fieldIndex);
    if (value !== actualValue) result[objectIndex] = withAt(result[objectIndex] ?? {}, path, value);
  }
  return result;
}

function getPriority({ object, segments }: GeneratedField): number {
  const isSingleValue = ([first, ...rest]: Segment[]): boolean =>
    rest.length === 0 && typeof first === "object" && (first.kind !== "base64" || isSingleValue(first.segments));
  if (!isSecret(object)) return 0;
  return isSingleValue(segments) ? 2 : 1;
}
