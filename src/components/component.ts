import type { Manifest } from "../apply/documents.ts";
import type { ObjectRef } from "../kinds/object.ts";
import type { Session } from "../provider/session.ts";
import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import type { Properties } from "../util/properties.ts";

/** A manifest with its identity as a child resource. Its namespace is set. */
export interface Child extends Manifest {
  ref: ObjectRef;
  urn: string;
  type: string;
  name: string;
  aliasNames: readonly string[];
  aliasUrns: string[];
}

export interface ComponentContents {
  manifests: readonly Manifest[];
  /** For namespaced objects that have none. Default: the provider's. */
  namespace?: string | undefined;
  /** Returns the URNs that an object had under an older component. `ref` lacks the default namespace. */
  getAliasUrns?(ref: ObjectRef): string[];
  /**
   * Wraps the children's registration, also in a preview, and must call `register` once. That resolves when all have
   * finished. If one fails, it resolves to false under `--continue-on-error`, and rejects otherwise.
   */
  wrapRegistration?(children: readonly Child[], register: () => Promise<boolean>): Promise<void>;
}

export interface ComponentRequest {
  /** The component's Pulumi name. */
  name: string;
  inputs: Properties;
  preview: boolean;
  session: Session;
  /** Its `urn` is the component's. */
  call: Call;
}

/** Loads a component's objects. `registerChildren` handles names, scope, order, `resourcePrefix` and `skipAwait`. */
export type Component = (request: ComponentRequest) => Promise<ComponentContents>;

/** The provider's half of a version 1 component, whose children the SDK registers. */
export type Invoke = (args: Properties, session: Session, call: Call) => Promise<JsonObject[]>;
