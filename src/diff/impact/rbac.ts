// Finds the permissions that a change of a role or a binding adds.

import { getApiGroup } from "../../kinds/object.ts";
import { MASK, redactor } from "../../secrets/secret-set.ts";
import { asArray, asObject, asString, getField, isDeepEqual, type Json, type JsonObject } from "../../util/json.ts";
import { getAt, overlapsAny } from "../../util/path.ts";
import { hasUnknown } from "../../util/properties.ts";
import { UNKNOWN_TEXT } from "../masked-change.ts";
import type { Comparison } from "./comparison.ts";

/** Permissions that a change adds. */
export interface Grant {
  /** Such as `get, list on secrets`, or `binds ClusterRole view to User jane`. */
  description: string;
  /** The grant can lead to further privileges: Secrets, Pods' commands, RBAC itself, wildcards or an admin role. */
  sensitive: boolean;
}

/** One verb on one resource or URL. `name` is `*` unless the rule has `resourceNames`. */
interface Permission {
  verb: string;
  group: string;
  resource: string;
  name: string;
}

const GRANTING_FIELDS = ["rules", "aggregationRule", "subjects", "roleRef"];
/** Stands for the API group of a `nonResourceURLs` entry. No group has this name. */
const URL_GROUP = "/";
const SENSITIVE_VERB = /^(\*|escalate|bind|impersonate)$/;
const SENSITIVE_RESOURCE = /^(\*|secrets|pods\/(exec|attach)|nodes\/proxy|serviceaccounts\/token)$/;
const SENSITIVE_WRITE = /^((cluster)?role(binding)?s|(mutating|validating)webhookconfigurations)$/;
const READ_VERB = /^(get|list|watch)$/;

/** Returns what `after` grants and `before` does not, sensitive grants first. */
export function findNewGrants({ before = {}, after, redaction }: Comparison): Grant[] {
  if (getApiGroup(String(after.apiVersion)) !== "rbac.authorization.k8s.io") return [];
  const changedFields = GRANTING_FIELDS.filter((field) => !isDeepEqual(before[field], after[field]));
  const secretPaths = [...redaction.oldPaths, ...redaction.newPaths];
  const hasSecretField = GRANTING_FIELDS.some((field) => overlapsAny([field], secretPaths));
  if (changedFields.length > 0 && hasSecretField) {
    return [{ description: `changes ${changedFields.join(", ")}: ${MASK}`, sensitive: true }];
  }
  if (changedFields.some((field) => hasUnknown(after[field]))) {
    return [{ description: `changes ${changedFields.join(", ")}: ${UNKNOWN_TEXT}`, sensitive: true }];
  }
  return [...findRuleGrants(before, after), ...findBindingGrants(before, after), ...findAggregations(before, after)]
    .map(({ description, sensitive }) => ({ description: redactor.mask(description), sensitive }))
    .sort((a, b) => Number(b.sensitive) - Number(a.sensitive));
}

function findRuleGrants(before: JsonObject, after: JsonObject): Grant[] {
  const oldPermissions = expandRules(before);
  const added = expandRules(after).filter(
    (permission) => !oldPermissions.some((old) => includesPermission(old, permission)),
  );
  const targets = [...Map.groupBy(added, formatTarget)].map(([target, permissions]) => ({
    target,
    verbs: [...new Set(permissions.map(({ verb }) => verb))].sort().join(", "),
    sensitive: permissions.some(isSensitive),
  }));
  return Map.groupBy(targets, ({ verbs, sensitive }) => `${verbs} ${sensitive}`)
    .values()
    .map((group) => ({
      description: `${group[0]?.verbs} on ${group.map(({ target }) => target).join(", ")}`,
      sensitive: group.some(({ sensitive }) => sensitive),
    }))
    .toArray();
}

function expandRules({ rules }: JsonObject): Permission[] {
  return asArray(rules).flatMap((rule) => {
    const getList = (key: string): string[] => asArray(getField(rule, key)).map(String);
    const names = getList("resourceNames").length > 0 ? getList("resourceNames") : ["*"];
    const resources = getList("apiGroups").flatMap((group) =>
      getList("resources").flatMap((resource) => names.map((name) => ({ group, resource, name }))),
    );
    const urls = getList("nonResourceURLs").map((resource) => ({ group: URL_GROUP, resource, name: "*" }));
    return [...resources, ...urls].flatMap((target) => getList("verbs").map((verb) => ({ ...target, verb })));
  });
}

function includesPermission(old: Permission, permission: Permission): boolean {
  if ((old.group === URL_GROUP) !== (permission.group === URL_GROUP)) return false;
  return (["verb", "group", "resource", "name"] as const).every((key) => [permission[key], "*"].includes(old[key]));
}

function formatTarget({ group, resource, name }: Permission): string {
  const qualified = group === "" || group === URL_GROUP ? resource : resource.replace(/(?=\/|$)/, () => `.${group}`);
  return name === "*" ? qualified : `${qualified} named ${name}`;
}

function isSensitive({ verb, group, resource }: Permission): boolean {
  const isSensitiveWrite = SENSITIVE_WRITE.test(resource) && !READ_VERB.test(verb);
  return group === "*" || SENSITIVE_VERB.test(verb) || SENSITIVE_RESOURCE.test(resource) || isSensitiveWrite;
}

function findBindingGrants(before: JsonObject, after: JsonObject): Grant[] {
  const formatRef = (ref: Json | undefined): string => {
    const [kind, namespace, name] = ["kind", "namespace", "name"].map((key) => asString(getField(ref, key)));
    return `${kind} ${namespace ? `${namespace}/` : ""}${name}`;
  };
  const role = formatRef(after.roleRef);
  const oldSubjects = formatRef(before.roleRef) === role ? asArray(before.subjects).map(formatRef) : [];
  const added = [...new Set(asArray(after.subjects).map(formatRef)).difference(new Set(oldSubjects))];
  const sensitive =
    /^ClusterRole (cluster-admin|admin|edit)$/.test(role) || added.some((it) => it.startsWith("Group system:"));
  return added.length > 0 ? [{ description: `binds ${role} to ${added.join(", ")}`, sensitive }] : [];
}

/** A ClusterRole gains rules through its `aggregationRule`, and adds its own to another through an `aggregate-to-` label. */
function findAggregations(before: JsonObject, after: JsonObject): Grant[] {
  const getTargets = (role: JsonObject): string[] =>
    Object.entries(asObject(getAt(role, "metadata", "labels"))).flatMap(
      ([key, value]) => (value === "true" && /aggregate-to-(.+)$/.exec(key)?.[1]) || [],
    );
  const descriptions = [...new Set(getTargets(after)).difference(new Set(getTargets(before)))].map(
    (target) => `adds its rules to ClusterRole ${target}`,
  );
  if (after.aggregationRule && !isDeepEqual(before.aggregationRule, after.aggregationRule)) {
    descriptions.push("aggregates the rules of other ClusterRoles");
  }
  return descriptions.map((description) => ({ description, sensitive: false }));
}
