import { readState } from "../../apply/state.ts";
import { diffObjects } from "../../diff/compare.ts";
import type { DiffRequest, ResourceHandler } from "../../pulumi/resource.ts";
import { isDeepEqual } from "../../util/json.ts";
import type { Path } from "../../util/path.ts";
import { expandPathPattern, formatPath, getAt, isWithin, pathsOverlap, withAt } from "../../util/path.ts";
import type { Properties } from "../../util/properties.ts";
import { UNKNOWN } from "../../util/properties.ts";

type PathTranslator = (path: Path) => Path;

/**
 * Makes `ignoreChanges` and `replaceOnChanges` work on fields that Check renames, under either name.
 *
 * `toStoredPath` gives a path in the checked inputs, and `toProgramPath` gives it as an SDK spells it.
 */
export function withRenamedFields(
  inner: ResourceHandler,
  toStoredPath: PathTranslator,
  toProgramPath: PathTranslator,
): ResourceHandler {
  const isRenamed = (storedPath: Path): boolean => formatPath(toProgramPath(storedPath)) !== formatPath(storedPath);

  function translateRequest<Request extends DiffRequest>(request: Request): Request {
    const patterns = request.ignoreChanges.map(toStoredPath).filter(isRenamed);
    const { old, inputs } = request;
    const changes = isDeepEqual(old.inputs.data, inputs.data)
      ? []
      : diffObjects(old.inputs.data, inputs.data, undefined);
    const addedPaths = changes.filter(({ kind, path }) => kind === "add" && isRenamed(path)).map(({ path }) => path);
    const state = patterns.length + addedPaths.length > 0 ? readState(old.outputs) : undefined;
    if (!state) return request;
    const applied = { data: state.applied, secrets: state.secrets.applied };
    // The engine deleted these from the old inputs while an earlier program ignored them.
    const oldInputs = addedPaths
      .filter((path) => getAt(state.object, ...path) !== undefined)
      .reduce((result, path) => restorePath(result, path, applied), old.inputs);
    return ignorePaths({ ...request, old: { ...old, inputs: oldInputs } }, patterns, applied);
  }

  return {
    check: (request, call) => inner.check(request, call),
    async diff(request, call) {
      const diff = await inner.diff(translateRequest(request), call);
      const aliasPaths = diff.aliasPaths ?? [];
      const renamedPaths = [...diff.properties.map(({ path }) => path), ...aliasPaths].filter(isRenamed);
      return { ...diff, aliasPaths: [...aliasPaths, ...renamedPaths.map(toProgramPath)] };
    },
    create: (request, call) => inner.create(request, call),
    read: (old, call) => inner.read(old, call),
    update: (request, call) => inner.update(translateRequest(request), call),
    delete: (request, call) => inner.delete(request, call),
  };
}

/**
 * Applies `ignoreChanges` to `patterns`, which are paths in the checked inputs that the program spells differently.
 *
 * The engine copies each ignored path from the old checked inputs, and deletes it if it is absent there. It cannot do
 * that correctly for a path that Check renames. So the old and new inputs both get the values of `applied` here.
 */
export function ignorePaths<Request extends DiffRequest>(
  request: Request,
  patterns: readonly Path[],
  applied: Properties,
): Request {
  const restoreAll = (inputs: Properties): Properties =>
    patterns
      .flatMap((pattern) => [...expandPathPattern(applied.data, pattern), ...expandPathPattern(inputs.data, pattern)])
      .reduce((result, path) => restorePath(result, path, applied), inputs);
  return {
    ...request,
    old: { ...request.old, inputs: restoreAll(request.old.inputs) },
    inputs: restoreAll(request.inputs),
    ignoreChanges: [...request.ignoreChanges, ...patterns],
  };
}

/** Copies the value at `path` and its secret paths. Like the engine, it adds no parent and changes no list's length. */
function restorePath(inputs: Properties, path: Path, applied: Properties): Properties {
  const parent = getAt(inputs.data, ...path.slice(0, -1)) ?? UNKNOWN;
  const value = getAt(applied.data, ...path);
  const changesLength = Array.isArray(parent) && (value === undefined || getAt(inputs.data, ...path) === undefined);
  if (typeof parent !== "object" || changesLength) return inputs;
  const secrets = applied.secrets.filter((secretPath) => pathsOverlap(path, secretPath));
  return {
    data: withAt(inputs.data, path, value),
    secrets: [...inputs.secrets, ...secrets.map((secretPath) => (isWithin(path, secretPath) ? path : secretPath))],
  };
}
