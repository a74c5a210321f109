import type { Schema } from "../../schema/schema.ts";
import type { JsonObject } from "../../util/json.ts";
import { expandPathPattern, getAt, type Path } from "../../util/path.ts";
import type { Redaction } from "../masked-change.ts";

/** Two versions of an object. `before` is absent for a new one. */
export interface Comparison {
  before: JsonObject | undefined;
  after: JsonObject;
  redaction: Redaction;
  schema?: Schema | undefined;
}

const DIGEST_KEY = /checksum|hash|sha|digest|secret/i;
const DIGEST_VALUE = /[\da-f]{32}/i;
const DIGEST_PATTERNS: Path[] = [[], ["spec", "template"], ["spec", "jobTemplate", "spec", "template"]].flatMap(
  (parent) => ["annotations", "labels"].map((key) => [...parent, "metadata", key, "*"]),
);

/** Returns the redaction of a comparison, plus the labels and annotations with a digest, which may be a Secret's. */
export function withDigestPaths({ before, after, redaction }: Comparison): Redaction {
  const { oldPaths, newPaths } = redaction;
  return {
    ...redaction,
    oldPaths: [...oldPaths, ...findDigestPaths(before)],
    newPaths: [...newPaths, ...findDigestPaths(after)],
  };
}

function findDigestPaths(object: JsonObject | undefined): Path[] {
  return DIGEST_PATTERNS.flatMap((pattern) => expandPathPattern(object, pattern)).filter(
    (path) => DIGEST_KEY.test(String(path.at(-1))) && DIGEST_VALUE.test(String(getAt(object, ...path))),
  );
}
