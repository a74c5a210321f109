import { SECRET, SIGNATURE_KEY, UNKNOWN_STRING } from "../../pulumi/struct.ts";
import { MASK } from "../../secrets/secret-set.ts";
import { parseCode } from "../../util/codes.ts";
import { deduplicateBy } from "../../util/collections.ts";
import { asArray, asObject, asString, isObject, type Json, type JsonObject, mapFields } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { UNKNOWN } from "../../util/properties.ts";
import { parseUrn } from "../../util/urn.ts";

/** What the engine plans for one resource. */
export interface Step {
  urn: string;
  /** The engine's name for it, such as `same`, `create` or `replace`. */
  operation: string;
  /** The changed paths. Their values may be secret. */
  fields: string[];
  /** False for a component. */
  isCustom: boolean;
  parentUrn: string | undefined;
  /** The reference to the provider of the old resource, if there is one. */
  oldProvider: string | undefined;
  oldId: string | undefined;
  retainsOnDelete: boolean;
  /** The UID of the object that the resource has before the update, or imports. */
  uid: string | undefined;
  /** These three have `MASK` for each secret, and are empty if the resource is unchanged. */
  oldInputs: JsonObject;
  oldOutputs: JsonObject;
  newInputs: JsonObject;
}

/** A diagnostic or a policy violation in the engine's events. */
export interface Message {
  urn?: string | undefined;
  severity: string;
  text: string;
  /** The `LogCode`, which has been removed from `text`. */
  code?: string | undefined;
}

/** The steps that are part of a replacement, that only read, or that pass a typed package to its provider. */
const IGNORED_OPERATION =
  /^(refresh|read|read-replacement|discard.*|(create|import)-replacement|remove-pending-replace|extend-parameterize)$/;
/** Matches the engine's warning that it uses a plugin from PATH. */
export const PLUGIN_PATH_WARNING = /^(warning: )?using pulumi-\S+ from \$PATH/;

/** The result of one `pulumi preview`, accumulated from its engine events. */
export class EngineEvents {
  exitCode = 0;
  readonly messages: Message[] = [];
  /** The resources that a refresh did not find. */
  readonly deletedUrns: string[] = [];
  /** A replacement is one step. */
  steps: Step[] = [];
  /** The resources that a `kubernetes` provider manages. Those of a typed package have no `kubernetes:` type. */
  readonly #managedUrns = new Set<string>();

  addEvent(event: JsonObject): void {
    const started = asObject(getAt(event, "resourcePreEvent", "metadata"));
    if (started.op && !IGNORED_OPERATION.test(String(started.op))) this.steps.push(toStep(started));
    // A provider reference starts with the provider's URN.
    if (this.isKubernetesUrn(asString(started.provider))) this.#managedUrns.add(String(started.urn));
    this.#addCompletedStep(asObject(getAt(event, "resOutputsEvent", "metadata")));

    this.#addPolicyViolation(asObject(event.policyEvent));
    this.#addDiagnostic(asObject(event.diagnosticEvent));
  }

  /** Ends the run. An old copy that an interrupted replacement left behind becomes a `delete`. */
  finish(exitCode: number): void {
    this.exitCode = exitCode;
    const getKey = ({ urn, oldId }: Step): string => `${urn} ${oldId}`;
    const replacedKeys = new Set(this.steps.filter(({ operation }) => operation === "replace").map(getKey));
    this.steps = this.steps.flatMap((step) => {
      if (step.operation !== "delete-replaced") return step;
      return replacedKeys.has(getKey(step)) ? [] : { ...step, operation: "delete" };
    });
  }

  addMessage(severity: string, message: string, urn?: string): void {
    const code = parseCode(message);
    this.messages.push({ urn, severity, text: code ? message.replaceAll(` [${code}]`, "") : message, code });
  }

  /** Returns whether `urn` is a `kubernetes` provider, one of its components, or a resource that it manages. */
  isKubernetesUrn(urn = ""): boolean {
    return /^(pulumi:providers:kubernetes$|kubernetes:)/.test(parseUrn(urn).type) || this.#managedUrns.has(urn);
  }

  #addPolicyViolation({ policyName, enforcementLevel, message, resourceUrn }: JsonObject): void {
    if (!message) return;
    const severity = enforcementLevel === "mandatory" ? "error" : "warning";
    this.addMessage(severity, `policy ${policyName}: ${String(message).trim()}`, asString(resourceUrn) || undefined);
  }

  #addDiagnostic({ message, ephemeral, severity, urn }: JsonObject): void {
    if (ephemeral || severity === "debug") return;
    const text = asString(message)?.trim();
    if (text && !PLUGIN_PATH_WARNING.test(text)) this.addMessage(String(severity), text, asString(urn) || undefined);
  }

  #addCompletedStep({ op, urn, new: state }: JsonObject): void {
    // Some engines report a refresh as `refresh`, and others as its outcome. It always precedes the other steps.
    const isDeleted = op === "refresh" ? !state : op === "delete" && this.steps.length === 0;
    if (isDeleted) this.deletedUrns.push(String(urn));
    const imported = op === "import" ? this.steps.findLast((step) => step.urn === urn) : undefined;
    if (imported) imported.uid = getStateUid(state);
  }
}

/** Returns `messages` with one for each resource and text. */
export function deduplicateMessages(messages: readonly Message[]): Message[] {
  return deduplicateBy(messages, ({ urn, text }) => `${urn} ${text}`);
}

function toStep({ urn, op, detailedDiff, diffs, old, new: desired }: JsonObject): Step {
  const paths = Object.keys(asObject(detailedDiff));
  const getProperties = (state: Json | undefined, key: string): JsonObject =>
    op === "same" ? {} : asObject(decodeValue(getAt(state, key) ?? null));
  return {
    urn: String(urn),
    operation: String(op),
    fields: paths.length > 0 ? paths : asArray(diffs).map(String),
    isCustom: getAt(desired ?? old, "custom") === true,
    parentUrn: asString(getAt(desired ?? old, "parent")) || undefined,
    oldProvider: asString(getAt(old, "provider")),
    oldId: asString(getAt(old, "id")),
    retainsOnDelete: getAt(old, "retainOnDelete") === true,
    uid: getStateUid(old),
    oldInputs: getProperties(old, "inputs"),
    oldOutputs: getProperties(old, "outputs"),
    newInputs: getProperties(desired, "inputs"),
  };
}

function getStateUid(state: Json | undefined): string | undefined {
  return asString(getAt(state, "outputs", "metadata", "uid"));
}

function decodeValue(value: Json): Json {
  if (Array.isArray(value)) return value.map(decodeValue);
  if (isObject(value)) return value[SIGNATURE_KEY] === SECRET ? MASK : mapFields(value, decodeValue);
  return value === UNKNOWN_STRING ? UNKNOWN : value;
}
