import { asString, type JsonObject } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import { getObjectGroupKind, type ObjectRef } from "./object.ts";

/** The label that links an EndpointSlice to its Service. A Service has any number of slices, with generated names. */
export const SERVICE_NAME_LABEL = "kubernetes.io/service-name";

/** Returns a reference that stands for all EndpointSlices of `service`. */
export function toEndpointSlicesRef({ namespace, name }: ObjectRef): ObjectRef {
  return { apiVersion: "discovery.k8s.io/v1", kind: "EndpointSlice", namespace, name };
}

/** Returns the name of the Service that `object` belongs to, if it is an EndpointSlice. */
export function getSliceServiceName(object: JsonObject): string | undefined {
  if (getObjectGroupKind(object) !== "EndpointSlice.discovery.k8s.io") return undefined;
  return asString(getAt(object, "metadata", "labels", SERVICE_NAME_LABEL));
}
