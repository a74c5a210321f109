// How the Pods of a workload read ConfigMaps and Secrets.

import { asArray, asObject, asString, getField, type Json, type JsonObject } from "../util/json.ts";
import { forEachLeaf, getAt } from "../util/path.ts";
import { findConfigMapAndSecretRefs } from "./config-maps-and-secrets.ts";
import { getAnnotation, type ObjectRef } from "./object.ts";

const SKIP_RESTART_ANNOTATION = "pulumi.com/skipRestart";
/** The fields of a Pod template that may pass the name of a ConfigMap or Secret on to the application. */
const FREE_TEXT_FIELD = /\.(args|command|annotations|imagePullSecrets)\.|\.value$|secret\w*(\.name)?$/i;
/** The references that `findConfigurationReads` resolves to keys. */
const KEYED_REFERENCE = /\.(env|envFrom)\.\d+\.|\.volumes\.\d+\.(configMap|secret|projected)\./;

/** One way in which Pods read a ConfigMap or Secret of their namespace. */
export interface ConfigurationRead {
  readonly kind: string;
  readonly name: string;
  /** Absent if the Pods read every key. */
  readonly key?: string | undefined;
  /** Whether running containers can see new data: true for a volume that is mounted without `subPath`. */
  readonly isRefreshed: boolean;
}

/** Whether `object`, or its Pod template, has the annotation that opts out of restarts. */
export function skipsRestart(object: JsonObject): boolean {
  const template = asObject(getAt(object, "spec", "template"));
  return [object, template].some((each) => getAnnotation(each, SKIP_RESTART_ANNOTATION) === "true");
}

/** Returns what the containers of `workload`, a Pod or an object with a Pod template, read through `env` and volumes. */
export function findConfigurationReads(workload: JsonObject): ConfigurationRead[] {
  const podSpec = asObject(getAt(workload, "spec", "template", "spec") ?? workload.spec);
  const volumes = new Map(asArray(podSpec.volumes).map((volume) => [getField(volume, "name"), volume]));
  return [...asArray(podSpec.initContainers), ...asArray(podSpec.containers)]
    .map(asObject)
    .flatMap(({ env, envFrom, volumeMounts }) => [
      ...asArray(env).flatMap((variable) => findVariableReads(getField(variable, "valueFrom"), "KeyRef")),
      ...asArray(envFrom).flatMap((source) => findVariableReads(source, "Ref")),
      ...asArray(volumeMounts).flatMap((mount) => findMountReads(mount, volumes.get(getField(mount, "name")))),
    ]);
}

/** Returns the fields `configMap` and `secret` of `parent`, with `suffix` appended to those names. */
function findReferences(parent: Json | undefined, suffix = ""): { kind: string; name: string; fields: JsonObject }[] {
  return Object.entries({ ConfigMap: "configMap", Secret: "secret" }).flatMap(([kind, prefix]) => {
    const fields = asObject(getField(parent, prefix + suffix));
    const name = asString(fields.name ?? fields.secretName);
    return name ? [{ kind, name, fields }] : [];
  });
}

function findVariableReads(parent: Json | undefined, suffix: string): ConfigurationRead[] {
  return findReferences(parent, suffix).map(({ kind, name, fields }) => ({
    kind,
    name,
    key: asString(fields.key),
    isRefreshed: false,
  }));
}

function findMountReads(mount: Json, volume: Json | undefined): ConfigurationRead[] {
  const subPath = asString(getField(mount, "subPath"))?.replace(/^\.(\/|$)|\/+$/g, "") || undefined;
  const isRefreshed = !getField(mount, "subPath") && !getField(mount, "subPathExpr");
  const isMounted = (item: Json): boolean => !subPath || `${getField(item, "path")}/`.startsWith(`${subPath}/`);
  return [volume, ...asArray(getAt(volume, "projected", "sources"))]
    .flatMap((source) => findReferences(source))
    .flatMap(({ kind, name, fields }) => {
      const items = asArray(fields.items);
      // Without `items`, each key is a file of that name.
      const keys =
        items.length > 0 ? items.filter(isMounted).map((item) => asString(getField(item, "key"))) : [subPath];
      return keys.map((key) => ({ kind, name, key, isRefreshed }));
    });
}

/** Whether `workload` passes the name or the `uid` of `source` on as text, such as in an argument. */
export function mentionsSource(workload: JsonObject, { kind, name }: ObjectRef, uid: string | undefined): boolean {
  const keyedPaths = new Set(
    findConfigMapAndSecretRefs(workload)
      .map(({ path }) => `.${path.join(".")}`)
      .filter((path) => KEYED_REFERENCE.test(path)),
  );
  const namePattern = new RegExp(`(?<![\\w.-])${RegExp.escape(name)}(?![\\w.-])`);
  let isMentioned = false;
  forEachLeaf(workload.spec ?? null, (leaf, path) => {
    const field = `.spec.${path.join(".")}`;
    if (typeof leaf !== "string" || keyedPaths.has(field)) return;
    if (uid && leaf.includes(uid)) isMentioned = true;
    else if (namePattern.test(leaf) && FREE_TEXT_FIELD.test(field)) {
      isMentioned ||= kind === "Secret" || !/secret/i.test(path.slice(-2).join("."));
    }
  });
  return isMentioned;
}
