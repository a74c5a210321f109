import { toDashedPath, toUnderscoredPath } from "../apply/extension-keys.ts";
import { isPatchType } from "../kinds/object.ts";
import type { Call } from "../pulumi/call.ts";
import type { ResourceHandler } from "../pulumi/resource.ts";
import type { Properties } from "../util/properties.ts";
import { parseUrn } from "../util/urn.ts";
import { withObjectContext } from "./object/error-context.ts";
import type { HandlerDependencies } from "./object/handler.ts";
import { withProvisionalValues } from "./object/provisional-values.ts";
import { withRenamedFields } from "./object/renamed-fields.ts";
import { withStringData } from "./object/string-data.ts";

/**
 * Returns the handler of all Kubernetes object types. It passes each call to `objects` or `patches`, and names the object
 * in each error.
 */
export function createObjectRouter(
  { objects, patches }: { objects: ResourceHandler; patches: ResourceHandler },
  { deployment: { activity }, children }: Pick<HandlerDependencies, "deployment" | "children">,
): ResourceHandler {
  function route<T>({ data }: Properties, call: Call, work: (handler: ResourceHandler) => Promise<T>): Promise<T> {
    const isPatch = isPatchType(parseUrn(call.urn).type, data.kind);
    return withObjectContext(data, call, () => work(isPatch ? patches : objects));
  }
  const router: ResourceHandler = {
    async check(request, call) {
      const inputs = await children.adjustInputs(request.inputs, request.oldInputs, call);
      return activity.track(() => route(inputs, call, (handler) => handler.check({ ...request, inputs }, call)));
    },
    diff: (request, call) => activity.track(() => route(request.old.outputs, call, (it) => it.diff(request, call))),
    create: (request, call) => route(request.inputs, call, (handler) => handler.create(request, call)),
    read: (old, call) => route(old.outputs, call, (handler) => handler.read(old, call)),
    update: (request, call) => route(request.inputs, call, (handler) => handler.update(request, call)),
    delete: (request, call) => route(request.old.outputs, call, (handler) => handler.delete(request, call)),
  };
  return withProvisionalValues(withRenamedFields(withStringData(router), toDashedPath, toUnderscoredPath), children);
}
