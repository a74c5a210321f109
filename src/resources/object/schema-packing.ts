// Large CRD schemas are packed in what the engine stores, and unpacked in what the inner handler sees.

import { toDashedPath } from "../../apply/extension-keys.ts";
import { isPackingDisabled, type PackingPolicy, shouldPackSchemas } from "../../apply/packing-policy.ts";
import type { SchemaRegistry } from "../../apply/schema-registry.ts";
import { isPackedState, requireState } from "../../apply/state.ts";
import { formatCrdChanges, summarizeCrdChanges } from "../../diff/crd-changes.ts";
import { formatObject, isCrd } from "../../kinds/object.ts";
import type { DeploymentState } from "../../provider/deployment-state.ts";
import { isChecked } from "../../provider/resource-phase.ts";
import type { Call } from "../../pulumi/call.ts";
import type { ChangedProperty, DiffRequest, DiffResult, ResourceHandler } from "../../pulumi/resource.ts";
import {
  getPackedText,
  hasPackedSchema,
  PACKED_KEY,
  packSchemas,
  SCHEMA_PATTERN,
  unpackSchemas,
} from "../../schema/packed-schemas.ts";
import { isDeepEqual } from "../../util/json.ts";
import { getAt, isWithin, type Path, pathsOverlap } from "../../util/path.ts";
import { hasUnknown, type Properties } from "../../util/properties.ts";
import { formatMessage } from "../../util/provider-error.ts";
import { ignorePaths } from "./renamed-fields.ts";

interface PackingDependencies extends PackingPolicy {
  schemas: SchemaRegistry;
  deployment: DeploymentState;
}

/** Packs the large schemas in a CRD's checked inputs. Other kinds pass through. `writeState` packs the outputs. */
export function withPackedSchemas(inner: ResourceHandler, dependencies: PackingDependencies): ResourceHandler {
  const { schemas, deployment } = dependencies;

  function packInputs(inputs: Properties, previous: Properties | undefined): Properties {
    if (!shouldPackSchemas(dependencies, inputs.data)) return inputs;
    return { ...inputs, data: packSchemas(inputs, { previous: previous?.data }) };
  }

  return {
    async check(request, call) {
      const { inputs, oldInputs } = request;
      const unpacked = {
        ...request,
        inputs: unpackProperties(inputs),
        oldInputs: oldInputs && unpackProperties(oldInputs),
      };
      return packInputs(await inner.check(unpacked, call), oldInputs);
    },
    async diff(request, call) {
      if (!isCrd(request.inputs.data)) return inner.diff(request, call);
      const unpacked = unpackRequest(request);
      const diff = await inner.diff(unpacked, call);
      if (!isChecked(deployment.getPhase(call.urn))) return toPackedDiff(diff, request);
      // Check is not told of `ignoreChanges`, so it has registered the ignored parts of the schema too.
      if (getIgnoredSchemaPaths(request).length > 0) {
        schemas.registerCrd(unpacked.inputs.data, diff.changed ? "pending" : "declared");
      }
      if (!diff.changed && isPackedState(request.old.outputs) && isPackingDisabled(dependencies, request.inputs.data)) {
        const subject = formatObject(request.inputs.data);
        call.report.info("StateUpdated", `${subject} is unchanged. Its state gets the unpacked schemas.`);
        return { changed: true, properties: [] };
      }
      if (diff.properties.some(({ path }) => isDisplayedPacked(path, request))) reportSchemaChanges(unpacked, call);
      return toPackedDiff(diff, request);
    },
    create: (request, call) => inner.create({ ...request, inputs: unpackProperties(request.inputs) }, call),
    async read(old, call) {
      const found = await inner.read({ ...old, inputs: unpackProperties(old.inputs) }, call);
      // The inputs of an import become generated code, and its old inputs are empty.
      return found && isCrd(old.inputs.data) ? { ...found, inputs: packInputs(found.inputs, old.inputs) } : found;
    },
    update: (request, call) => inner.update(unpackRequest(request), call),
    delete: (request, call) => inner.delete(request, call),
  };
}

function unpackProperties(properties: Properties): Properties {
  return { ...properties, data: unpackSchemas(properties.data) };
}

/** Unpacks both inputs, and applies `ignoreChanges` inside the schemas, which the engine cannot do in a packed one. */
function unpackRequest<Request extends DiffRequest>(request: Request): Request {
  if (!isCrd(request.inputs.data)) return request;
  const old = { ...request.old, inputs: unpackProperties(request.old.inputs) };
  const unpacked = { ...request, old, inputs: unpackProperties(request.inputs) };
  const ignoredPaths = getIgnoredSchemaPaths(request);
  if (ignoredPaths.length === 0) return unpacked;
  const { applied, secrets } = requireState(old);
  return ignorePaths(unpacked, ignoredPaths, { data: applied, secrets: secrets.applied });
}

function getIgnoredSchemaPaths({ ignoreChanges }: DiffRequest): Path[] {
  const isInsideSchema = (pattern: Path): boolean =>
    pattern.length > SCHEMA_PATTERN.length &&
    SCHEMA_PATTERN.every((segment, index) => [segment, pattern[index]].includes("*") || segment === pattern[index]);
  return ignoreChanges.filter(isInsideSchema).map(toDashedPath);
}

function getSchemaPath(path: Path): Path {
  return path.slice(0, SCHEMA_PATTERN.length);
}

/** Whether the engine's display of the change at `path` would show packed text in place of the old or new value. */
function isDisplayedPacked(path: Path, { old, inputs }: DiffRequest): boolean {
  if (!pathsOverlap(path, SCHEMA_PATTERN)) return false;
  return [old.inputs, old.outputs, inputs].some(({ data }) =>
    isWithin(path, SCHEMA_PATTERN) ? getPackedText(getAt(data, ...getSchemaPath(path))) : hasPackedSchema(data),
  );
}

/** Replaces the changes inside each packed schema by one of the whole schema. `replaceOnChanges` still matches each. */
function toPackedDiff(diff: DiffResult, request: DiffRequest): DiffResult {
  const isInsidePacked = ({ path }: ChangedProperty): boolean =>
    isWithin(path, SCHEMA_PATTERN) && isDisplayedPacked(path, request);
  const properties = diff.properties.map((property): ChangedProperty => {
    if (!isInsidePacked(property)) return property;
    // For the schema's own path, the engine would print both packed texts.
    return {
      path: [...getSchemaPath(property.path), PACKED_KEY],
      kind: "update",
      replaces: property.replaces === true,
    };
  });
  const innerPaths = diff.properties.filter(isInsidePacked).map(({ path }) => path);
  return { ...diff, properties, aliasPaths: [...(diff.aliasPaths ?? []), ...innerPaths] };
}

function reportSchemaChanges({ old, inputs }: DiffRequest, { report }: Call): void {
  const isOpaque = (it: Properties): boolean =>
    it.secrets.some((path) => pathsOverlap(path, SCHEMA_PATTERN)) || hasUnknown(it.data.spec);
  if ([old.inputs, old.outputs, inputs].some(isOpaque)) return;
  const { applied } = requireState(old);
  // After a refresh the old inputs have the drift. After a failed update they are already the new ones.
  const before = isDeepEqual(old.inputs.data, inputs.data) ? applied : old.inputs.data;
  const lines = formatCrdChanges(summarizeCrdChanges(before, inputs.data));
  if (lines.length === 0) return;
  report.info("SchemaChange", formatMessage(`${formatObject(inputs.data)}: its schema changes.`, ...lines));
}
