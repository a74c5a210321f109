import { parseTypeToken } from "../../kinds/object.ts";
import type { ResourceHandler, ResourceState } from "../../pulumi/resource.ts";
import { withRenamedFields } from "../../resources/object/renamed-fields.ts";
import { getOpenApiSchema } from "../../schema/open-api-schema.ts";
import type { Schema } from "../../schema/schema.ts";
import { getSdkNames, withoutSdkCopies, withSdkCopies, withServerNames } from "../../schema/sdk-names.ts";
import { getField, isObject, type JsonObject } from "../../util/json.ts";
import type { Path } from "../../util/path.ts";
import type { Properties } from "../../util/properties.ts";
import { ProviderError } from "../../util/provider-error.ts";

/** A package of typed custom resources. */
export class Extension {
  readonly name: string;
  readonly version: string;
  /** The serialized definitions, which SDKs and the state store and pass back in each run. */
  readonly parameter: Uint8Array;
  #document: { components: { schemas: JsonObject } } | undefined;

  /** `definitions` saves parsing `parameter`, and may include the descriptions that it lacks. */
  constructor(name: string, version: string, parameter: Uint8Array, definitions?: JsonObject) {
    this.name = name;
    this.version = version;
    this.parameter = parameter;
    this.#document = definitions && { components: { schemas: definitions } };
  }

  get definitions(): JsonObject {
    return this.#getDocument().components.schemas;
  }

  /** Returns the schema of the kind that the resource type `token` creates or patches. */
  getSchema(token: string): Schema | undefined {
    const { apiVersion, kind } = parseTypeToken(token);
    const findSchema = (kind: string): Schema | undefined =>
      getOpenApiSchema(this.#getDocument(), { apiVersion, kind });
    return findSchema(kind) ?? findSchema(kind.replace(/Patch$/, ""));
  }

  #getDocument(): { components: { schemas: JsonObject } } {
    if (this.#document) return this.#document;
    try {
      const schemas = getField(JSON.parse(Buffer.from(this.parameter).toString()), "definitions");
      if (!isObject(schemas)) throw new Error("The parameter has no definitions.");
      this.#document = { components: { schemas } };
      return this.#document;
    } catch (cause) {
      const hint = "Regenerate it with `pulumi package add`.";
      throw new ProviderError(`The CRDs in package ${this.name} are corrupt.`, { code: "InvalidPackage", hint, cause });
    }
  }
}

/**
 * Returns a handler that translates between the field names of a typed SDK and those of the CRD, which `inner` uses.
 * `schemas` has the kind's schema in each version of the package that this run uses.
 */
export function withSdkFieldNames(inner: ResourceHandler, schemas: readonly Schema[]): ResourceHandler {
  const handler = withRenamedFields(
    inner,
    (path) => schemas.reduce((result, schema) => translatePath(result, schema, "serverName"), path),
    (path) => schemas.reduce((result, schema) => translatePath(result, schema, "sdkName"), path),
  );
  const toSdk = (outputs: Properties): Properties => schemas.reduce(withSdkCopies, outputs);
  const fromSdk = (old: ResourceState): ResourceState => ({
    ...old,
    outputs: schemas.reduce(withoutSdkCopies, old.outputs),
  });
  return {
    check: (request, call) =>
      handler.check({ ...request, inputs: schemas.reduce(withServerNames, request.inputs) }, call),
    diff: (request, call) => handler.diff({ ...request, old: fromSdk(request.old) }, call),
    async create(request, call) {
      const { id, outputs } = await handler.create(request, call);
      return { id, outputs: toSdk(outputs) };
    },
    async read(old, call) {
      const state = await handler.read(fromSdk(old), call);
      return state && { ...state, outputs: toSdk(state.outputs) };
    },
    update: (request, call) => handler.update({ ...request, old: fromSdk(request.old) }, call).then(toSdk),
    delete: (request, call) => handler.delete(request, call),
  };
}

/** Returns `path` with each renamed field under its `target` name. `path` may use either name, and wildcards. */
function translatePath(path: Path, rootSchema: Schema, target: "serverName" | "sdkName"): Path {
  let schema: Schema | undefined = rootSchema;
  return path.map((segment, depth) => {
    if (typeof segment === "number" || segment === "*") {
      schema = schema?.getItems() ?? schema?.getField("*");
      return segment;
    }
    const renames = [...getSdkNames(schema?.getFieldNames() ?? [], depth === 0)];
    const [serverName, sdkName] = renames.find((names) => names.includes(segment)) ?? [segment, segment];
    schema = schema?.getField(serverName);
    return { serverName, sdkName }[target];
  });
}
