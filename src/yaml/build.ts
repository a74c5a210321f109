import { EVENT_ID, type Event, getScalarValue, SCALAR_STYLE, type ScalarEvent } from "js-yaml";
import { isObject, type Json, type JsonObject, MAX_DEPTH, setField } from "../util/json.ts";
import { resolvePlainKey, resolvePlainScalar, type Scalar } from "./scalars.ts";
import { createDepthError, type EventStream, getLineIndex, YamlSyntaxError } from "./syntax.ts";

/** The maximum number of characters that aliases may add to one input. */
export const MAX_ALIAS_EXPANSION_LENGTH = 32_000_000;
/** Each value counts as this many characters, in addition to its own length. */
const VALUE_OVERHEAD_LENGTH = 16;

const VALIDATOR_BY_TAG: Record<string, (value: Scalar) => boolean> = {
  "!!bool": (value) => typeof value === "boolean",
  "!!int": Number.isInteger,
  "!!float": (value) => typeof value === "number",
  "!!null": (value) => value === null,
};

/** Builds JSON values from a document's parser events, by Kubernetes' rules for scalars, keys and merges. */
export class ValueBuilder {
  readonly #text: string;
  readonly #events: Event[];
  readonly #aliasBudget: { remainingLength: number };
  readonly #anchors = new Map<string, { value: Json; expandedLength: number; height: number }>();
  #eventIndex = 0;
  #offset = 0;
  #expandedLength = 0;
  #maxDepth = 0;

  /** `aliasBudget` is the remainder of `MAX_ALIAS_EXPANSION_LENGTH`, which all documents of one input share. */
  constructor({ text, events }: EventStream, aliasBudget: { remainingLength: number }) {
    this.#text = text;
    this.#events = events;
    this.#aliasBudget = aliasBudget;
  }

  buildDocuments(): Json[] {
    const documents: Json[] = [];
    while (this.#events[this.#eventIndex++]) while (!this.#consumeEndEvent()) documents.push(this.#buildValue(0));
    // Aliases are references until this copy, so that input beyond the limit is rejected before it is expanded.
    return this.#anchors.size > 0 ? JSON.parse(JSON.stringify(documents)) : documents;
  }

  #consumeEndEvent(): boolean {
    const isEnd = this.#events[this.#eventIndex]?.type === EVENT_ID.POP;
    if (isEnd) this.#eventIndex++;
    return isEnd;
  }

  #createError(reason: string, hint: string): YamlSyntaxError {
    return new YamlSyntaxError(reason, getLineIndex(this.#text, this.#offset), hint);
  }

  #recordDepth(depth: number): void {
    if (depth > MAX_DEPTH) throw createDepthError(getLineIndex(this.#text, this.#offset));
    this.#maxDepth = Math.max(this.#maxDepth, depth);
  }

  #buildValue(depth: number): Json {
    const event = this.#events[this.#eventIndex++];
    if (!event || !("anchorStart" in event)) return null;
    const anchor = event.anchorStart < 0 ? undefined : this.#text.slice(event.anchorStart, event.anchorEnd);
    if (event.type === EVENT_ID.ALIAS) {
      this.#offset = event.anchorStart;
      return this.#resolveAlias(anchor ?? "", depth);
    }
    const [previousLength, previousMaxDepth] = [this.#expandedLength, this.#maxDepth];
    this.#offset = Math.max(this.#offset, event.type === EVENT_ID.SCALAR ? event.valueStart : event.start);
    this.#expandedLength += VALUE_OVERHEAD_LENGTH;
    this.#maxDepth = 0;
    this.#recordDepth(depth);
    let value: Json;
    if (event.type === EVENT_ID.SCALAR) value = this.#buildScalar(event);
    else value = event.type === EVENT_ID.MAPPING ? this.#buildMapping(depth + 1) : this.#buildSequence(depth + 1);
    const expandedLength = this.#expandedLength - previousLength;
    if (anchor) this.#anchors.set(anchor, { value, expandedLength, height: this.#maxDepth - depth });
    this.#recordDepth(previousMaxDepth);
    return value;
  }

  #resolveAlias(name: string, depth: number): Json {
    const anchored = this.#anchors.get(name);
    if (!anchored) {
      const reason = "an alias names no anchor that is complete before it in this document";
      throw this.#createError(reason, "Define the anchor first, or quote a value that starts with *.");
    }
    this.#expandedLength += anchored.expandedLength;
    this.#aliasBudget.remainingLength -= anchored.expandedLength;
    if (this.#aliasBudget.remainingLength < 0) {
      const reason = `aliases expand to more than ${MAX_ALIAS_EXPANSION_LENGTH / 1e6} MB`;
      throw this.#createError(reason, "Use fewer nested aliases.");
    }
    this.#recordDepth(depth + anchored.height);
    return anchored.value;
  }

  #buildScalar(event: ScalarEvent): Scalar {
    const text = getScalarValue(this.#text, event);
    this.#expandedLength += text.length;
    let value: Scalar = isUntaggedPlain(event) ? resolvePlainScalar(text) : text;
    if (event.tagStart >= 0) {
      const tag = this.#getTag(event);
      if (tag === "!!binary") return Buffer.from(text, "base64").toString();
      const isValid = VALIDATOR_BY_TAG[tag];
      if (isValid) value = resolvePlainScalar(text);
      if (isValid && !isValid(value)) {
        throw this.#createError(`a value does not match its tag ${tag}`, "Correct it or drop the tag.");
      }
    }
    if (typeof value === "number" && !Number.isFinite(value)) {
      throw this.#createError("Kubernetes has no infinite or undefined numbers", "Quote the value if it is a string.");
    }
    return value;
  }

  #getTag({ tagStart, tagEnd }: ScalarEvent): string {
    return this.#text.slice(tagStart, tagEnd).replace(/^!<tag:yaml.org,2002:(.*)>$/, "!!$1");
  }

  #buildSequence(depth: number): Json[] {
    const list: Json[] = [];
    while (!this.#consumeEndEvent()) list.push(this.#buildValue(depth));
    return list;
  }

  #buildMapping(depth: number): JsonObject {
    const map: JsonObject = {};
    while (!this.#consumeEndEvent()) {
      const event = this.#events[this.#eventIndex];
      const value = this.#buildValue(depth);
      const isPlainKey = event?.type === EVENT_ID.SCALAR && isUntaggedPlain(event);
      // yq writes the `!!merge` tag explicitly.
      if (value === "<<" && (isPlainKey || (event?.type === EVENT_ID.SCALAR && this.#getTag(event) === "!!merge"))) {
        this.#applyMergeKey(map, this.#buildValue(depth));
        continue;
      }
      if (typeof value === "object") {
        throw value === null
          ? this.#createError("a key is empty or null", "Quote it.")
          : this.#createError("a key is a map or a list", "If this is a {{ template }}, render it first, or quote it.");
      }
      const key =
        isPlainKey && typeof value === "number" ? resolvePlainKey(getScalarValue(this.#text, event)) : undefined;
      setField(map, key ?? String(value), this.#buildValue(depth));
    }
    return map;
  }

  /** Applies a `<<` merge key. Unlike in the YAML specification, it overrides the keys that precede it. */
  #applyMergeKey(map: JsonObject, merged: Json): void {
    for (const source of Array.isArray(merged) ? merged.toReversed() : [merged]) {
      if (!isObject(source)) {
        throw this.#createError("<< merges a value that is not a map", "Give it a map or a list of maps.");
      }
      for (const [key, value] of Object.entries(source)) setField(map, key, value);
    }
  }
}

function isUntaggedPlain(event: ScalarEvent): boolean {
  return event.style === SCALAR_STYLE.PLAIN && event.tagStart < 0;
}
