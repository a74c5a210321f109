// The preview and the update each render a chart, so a value that it generates anew differs between them. The engine
// must see such a provisional value as unknown, or an update would violate its saved plan. The inner handler still gets
// the value, so that the object is diffed and dry-run like any other.

import { IDENTITY_PATHS } from "../../apply/documents.ts";
import type { ChildRegistry } from "../../provider/child-registry.ts";
import type { Call } from "../../pulumi/call.ts";
import type { ResourceHandler } from "../../pulumi/resource.ts";
import { SecretSet } from "../../secrets/secret-set.ts";
import { forEachLeaf, getAt, isWithinAny, type Path, withAt } from "../../util/path.ts";
import { findStringPaths, type Properties, UNKNOWN } from "../../util/properties.ts";

/** Makes the provisional values of `children` unknown in the checked inputs and the outputs of a preview. */
export function withProvisionalValues(inner: ResourceHandler, children: ChildRegistry): ResourceHandler {
  /** By URN, the result of the inner Check, if it has provisional values. */
  const checkedInputs = new Map<string, Properties>();
  const mask = (properties: Properties, call: Call): Properties =>
    maskValues(properties, children.getProvisionalValues(call));
  const unmask = <Request extends { inputs: Properties }>(request: Request, { urn }: Call): Request => {
    const checked = checkedInputs.get(urn);
    return checked ? { ...request, inputs: restoreValues(request.inputs, checked) } : request;
  };
  return {
    ...inner,
    async check(request, call) {
      const checked = await inner.check(request, call);
      const masked = mask(checked, call);
      if (masked !== checked) checkedInputs.set(call.urn, checked);
      return masked;
    },
    diff: (request, call) => inner.diff(unmask(request, call), call),
    async create(request, call) {
      const { id, outputs } = await inner.create(unmask(request, call), call);
      return { id, outputs: mask(outputs, call) };
    },
    update: async (request, call) => mask(await inner.update(unmask(request, call), call), call),
  };
}

/** Returns `properties` with each scalar unknown that equals or contains one of `values`, also in base64. */
function maskValues(properties: Properties, values: readonly string[]): Properties {
  if (values.length === 0) return properties;
  const wholeValues = new Set(values.flatMap((value) => [value, Buffer.from(value).toString("base64")]));
  const substrings = new SecretSet(values);
  const paths: Path[] = [];
  forEachLeaf(properties.data, (leaf, path) => {
    const isProvisional = wholeValues.has(String(leaf)) || substrings.occursIn(String(leaf));
    if (isProvisional && !isWithinAny(path, IDENTITY_PATHS)) paths.push([...path]);
  });
  return { ...properties, data: paths.reduce((data, path) => withAt(data, path, UNKNOWN), properties.data) };
}

function restoreValues(masked: Properties, checked: Properties): Properties {
  const data = findStringPaths(masked.data, (text) => text === UNKNOWN).reduce(
    (result, path) => withAt(result, path, getAt(checked.data, ...path) ?? UNKNOWN),
    masked.data,
  );
  return { data, secrets: [...masked.secrets, ...checked.secrets] };
}
