import assert from "node:assert/strict";
import { test } from "node:test";
import { registerChildren } from "../../../src/components/register-children.ts";
import { invokeYamlDecode, loadConfigFile, loadConfigGroup } from "../../../src/components/yaml-components.ts";
import { getBuiltInKind } from "../../../src/kinds/built-in.ts";
import { formatPath } from "../../../src/util/path.ts";
import { UNKNOWN } from "../../../src/util/properties.ts";
import { buildConfigMap, joinDocuments } from "../../support/manifests.ts";

function createMocks(scopes = {}) {
  const warnings: string[] = [];
  const session = {
    settings: {},
    components: { addConstructed() {} },
    getDefaultNamespace: async () => "ns",
    registerPendingCrd() {},
    isNamespaced: async (kind) => getBuiltInKind(kind)?.namespaced ?? scopes[kind.kind],
  };
  return { warnings, session, call: { report: { warn: (_code, text: string) => warnings.push(text) } } };
}

/** Runs `component` against a mock engine that finishes each child in a later event loop iteration. */
async function construct(data, { secrets = [], component = loadConfigGroup, scopes = {} } = {}) {
  const { warnings, session, call } = createMocks(scopes);
  const [children, log] = [[], []];
  const register = async (child) => {
    children.push(child);
    log.push(`start ${child.name}`);
    await new Promise(setImmediate);
    log.push(`end ${child.name}`);
    return { urn: child.name, id: "", succeeded: true };
  };
  const registration = {
    name: "app",
    inputs: { data, secrets },
    preview: true,
    getChildUrn: (_, name) => name,
    register,
  };
  const result = await registerChildren(component, registration, session, call).catch((error) => {
    assert.deepEqual(children, [], "A child was registered before the failure.");
    throw error;
  });
  return { order: result.resources?.map(({ urn }) => urn), children, log, warnings };
}

const buildDependent = (name: string, target: string) =>
  buildConfigMap(name, {}, { annotations: { "config.kubernetes.io/depends-on": target } });
const buildObject = (apiVersion: string, kind: string, name = kind) => ({ apiVersion, kind, metadata: { name } });
const getSecretPaths = ({ inputs }) => [...new Set(inputs.secrets.map(formatPath))].sort();

test("children start together, but each after its dependencies", async () => {
  const { log } = await construct({
    resourcePrefix: "",
    objs: [buildDependent("a", "/namespaces/ns/ConfigMap/b"), buildConfigMap("b"), buildConfigMap("c")],
  });
  assert.deepEqual(log.slice(0, 2), ["start ns/b", "start ns/c"]);
  assert.ok(log.indexOf("start ns/a") > log.indexOf("end ns/b"));
});

test("isRegisteredFirst children and their dependencies finish before any other starts", async () => {
  const objects = [buildConfigMap("a"), buildConfigMap("b"), buildDependent("c", "/namespaces/ns/ConfigMap/b")];
  const component = async () => ({
    manifests: objects.map((object, i) => ({ object, source: "", isRegisteredFirst: i === 2 })),
  });
  const { log, order } = await construct({ resourcePrefix: "" }, { component });
  assert.deepEqual(
    log,
    ["b", "c", "a"].flatMap((name) => [`start ns/${name}`, `end ns/${name}`]),
  );
  assert.deepEqual(order, ["ns/a", "ns/b", "ns/c"]);
});

test("within a layer, listed kinds come first, then others by group, and validating webhooks last", async () => {
  const objs = [
    buildObject("rbac.authorization.k8s.io/v1", "ClusterRole"),
    buildObject("v1", "Service"),
    buildObject("apps/v1", "Deployment"),
    buildObject("v1", "Pod"),
    buildObject("apps/v1", "DaemonSet"),
    buildObject("batch/v1", "Job"),
    buildObject("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
  ];
  const { order } = await construct({ objs: objs.toReversed() });
  assert.deepEqual(
    order.map((name) => name.replace(/.*[:/]/, "")),
    objs.map(({ kind }) => kind),
  );
});

test("the source of an apply-time mutation is a dependency", async () => {
  const mutation = "- sourceRef: {kind: ConfigMap, name: b, namespace: ns}\n  sourcePath: $.data.key";
  const annotations = { "config.kubernetes.io/apply-time-mutation": mutation };
  const { children } = await construct({ objs: [buildConfigMap("a", {}, { annotations }), buildConfigMap("b")] });
  assert.deepEqual(children[1].dependencies, ["app:ns/b"]);
});

test("a child of a custom kind has an alias for the name that it has when its scope is unknown", async () => {
  const objs = [buildObject("example.com/v1", "Widget", "w")];
  const getNames = async (scopes) =>
    (await construct({ objs }, { scopes })).children.map((c) => [c.name, ...c.aliasNames]);
  assert.deepEqual(await getNames({}), [["app:w", "app:ns/w"]]);
  assert.deepEqual(await getNames({ Widget: true }), [["app:ns/w", "app:w"]]);
  assert.deepEqual(await getNames({ Widget: false }), [["app:w"]]);
});

test("skipAwait is added and nulls in maps are dropped", async () => {
  const { children } = await construct({ skipAwait: true, objs: [buildConfigMap("a", null, { annotations: null })] });
  const metadata = { name: "a", namespace: "ns", annotations: { "pulumi.com/skipAwait": "true" } };
  assert.deepEqual(children[0].inputs.data, { apiVersion: "v1", kind: "ConfigMap", metadata });
});

test("secret paths apply to list items, and cover all of a secret YAML input except the object's identity", async () => {
  const list = {
    apiVersion: "v1",
    kind: "List",
    items: [buildConfigMap("a"), buildConfigMap("b", { pin: "7", copy: "x" })],
  };
  const data = { objs: [list], yaml: joinDocuments(buildConfigMap("c", { key: "1" }, { labels: { a: "b" } })) };
  const { children } = await construct(data, { secrets: [["yaml"], ["objs", 0, "items", 1, "data", "pin"]] });
  assert.deepEqual(children.map(getSecretPaths), [[], ["data.pin"], ["data", "metadata.labels"]]);
});

test("a secret input is found by value, in a key or in base64, at any path", async () => {
  const objects = [
    buildConfigMap("a", { url: "pg://u:marzipan@db", coded: btoa("u:marzipan"), plain: "x" }),
    buildConfigMap("b", { marzipan: "x" }),
  ];
  const component = async () => ({ manifests: objects.map((object) => ({ object, source: "" })) });
  const { children } = await construct({ values: "marzipan" }, { component, secrets: [["values"]] });
  assert.deepEqual(children.map(getSecretPaths), [["data.coded", "data.url"], ["data"]]);
});

test("an unknown input omits only its own objects, with a warning", async () => {
  const known = buildDependent("known", "/namespaces/ns/ConfigMap/hidden");
  for (const data of [
    { objs: [known], yaml: UNKNOWN },
    { objs: [known], files: UNKNOWN },
    { objs: [known], files: [UNKNOWN] },
    { objs: [known, UNKNOWN] },
    { objs: [known, buildConfigMap(UNKNOWN)] },
    { objs: [known, buildConfigMap("a", {}, { namespace: UNKNOWN })] },
    { objs: [known, { ...buildConfigMap("a"), metadata: UNKNOWN }] },
    { objs: [known, { apiVersion: "v1", kind: "List", items: UNKNOWN }] },
  ]) {
    const { children, order, warnings } = await construct(data);
    assert.deepEqual([children.map(({ name }) => name), order], [["app:ns/known"], undefined]);
    assert.match(warnings.join(), /shows as deleted/);
  }
  assert.match(
    (await construct({ file: UNKNOWN }, { component: loadConfigFile })).warnings.join(),
    /file is not known yet/,
  );
  assert.deepEqual((await construct({ objs: [buildConfigMap("a")], resourcePrefix: UNKNOWN })).children, []);
});

test("two equal definitions are one object; of two that the user cannot edit, the second wins", async () => {
  const equal = await construct({ objs: [buildConfigMap("a"), buildConfigMap("a", undefined, { namespace: "ns" })] });
  assert.deepEqual(equal.order, ["app:ns/a"]);
  assert.match(equal.warnings.join(), /ConfigMap ns\/a is defined twice: in objs\[0\] and in objs\[1\]/);

  const manifests = ["1", "2"].map((n) => ({ object: buildConfigMap("a", { n }), source: n, isThirdParty: true }));
  const thirdParty = await construct({}, { component: async () => ({ manifests }) });
  assert.deepEqual(
    thirdParty.children.map(({ inputs }) => inputs.data.data),
    [{ n: "2" }],
  );
  assert.match(thirdParty.warnings.join(), /the second is used/);
});

for (const [name, data, expected] of [
  [
    "two different definitions",
    { yaml: joinDocuments(buildConfigMap("a"), buildConfigMap("a", {})) },
    /twice: in yaml, line 1 and in yaml, line 3/,
  ],
  ["a missing kind", { yaml: "\napiVersion: v1\nKind: ConfigMap" }, /yaml, line 2: the object has no kind/],
  [
    "a missing name",
    { objs: [buildConfigMap(undefined, {}, { generateName: "a-" })] },
    /objs\[0\]: .*no metadata.name/,
  ],
  [
    "a number as namespace",
    { objs: [buildConfigMap("a", {}, { namespace: 2024 })] },
    /namespace must be a string.*Quote/s,
  ],
  [
    "a space in a kind",
    { objs: [buildObject("v1", "Config Map")] },
    /apiVersion or kind contains an invalid character/,
  ],
  ["a document that is a string", { yaml: "Not Found" }, /line 1: this is a scalar/],
  ["a list item that is a string", { yaml: "kind: List\nitems: [a]" }, /item 1: this is a scalar/],
  ["an input of the wrong type", { files: "a.yaml" }, /files must be a list/],
  ["a malformed dependency", { objs: [buildDependent("a", "ConfigMap/b")] }, /ConfigMap ns\/a is malformed/],
  ["a repeated dependency", { objs: [buildDependent("a", "/Namespace/b,/Namespace/b")] }, /names an object twice/],
  [
    "an outside dependency",
    { objs: [buildDependent("a", "/Namespace/b")] },
    /Namespace b, which is not in this component/,
  ],
  [
    "a cycle",
    { objs: ["b", "c", "b"].map((target, i) => buildDependent("abc"[i], `/namespaces/ns/ConfigMap/${target}`)) },
    /dependency cycle:\n\s+ConfigMap ns\/b \(objs\[1\]\)\n\s+ConfigMap ns\/c \(objs\[2\]\)\n\s+Remove/,
  ],
]) {
  test(`${name} is rejected before anything is registered`, () => assert.rejects(construct(data), expected));
}

test("decode keeps lists, warns about skipped documents, and sets a namespace only if given one", async () => {
  const { session, call, warnings } = createMocks();
  const objects = [buildObject("v1", "Pod"), buildObject("v1", "Namespace"), buildObject("example.com/v1", "Widget")];
  const list = { apiVersion: "v1", kind: "List", items: objects };
  assert.deepEqual(
    await invokeYamlDecode({ data: { text: joinDocuments(list, {}, { kind: "Pod" }) } }, session, call),
    [list],
  );
  assert.equal(warnings.length, 1);
  assert.match(warnings[0], /line 5: this document is skipped/);

  const namespaced = await invokeYamlDecode(
    { data: { text: joinDocuments(...objects), defaultNamespace: "shop" } },
    session,
    call,
  );
  assert.deepEqual(
    namespaced.map(({ metadata }) => metadata.namespace),
    ["shop", undefined, "shop"],
  );
});
