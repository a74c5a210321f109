// The local validator replaces the server-side dry run while a CRD is pending, so the two must agree.
import assert from "node:assert/strict";
import { validateCustomResource } from "../../src/schema/custom-resource.ts";
import { findTypeErrors, findUnknownFields } from "../../src/schema/field-errors.ts";
import { pruneAndApplyDefaults } from "../../src/schema/normalize.ts";
import { getCrdSchema, getOpenApiSchema } from "../../src/schema/open-api-schema.ts";
import { forEachLeaf, withAt } from "../../src/util/path.ts";
import { UNKNOWN } from "../../src/util/properties.ts";
import { buildCrd, scenario, waitUntil } from "../support/index.ts";
import { createRandom, SEEDS } from "./schema-agreement/random.ts";
import { generateSchema, generateValue, mutateValue } from "./schema-agreement/schemas.ts";

const SCHEMA_COUNT = 60;
const VALUES_PER_SCHEMA = 8;

/** Creates a CRD whose version v0 accepts any object, so that an object that is invalid in v1 can be stored. */
async function installCrd(t, kind, properties) {
  const crd = buildCrd(t.group, kind, { type: "object", properties });
  const [permissiveVersion] = buildCrd(t.group, kind).spec.versions;
  crd.spec.versions = [
    { ...crd.spec.versions[0], storage: false },
    { ...permissiveVersion, name: "v0" },
  ];
  await t.kube.create(crd);
  const apiVersion = `${t.group}/v1`;
  const publishedSchema = await waitUntil("the CRD to be published", async () => {
    const document = await t.kube.api.request("GET", `/openapi/v3/apis/${apiVersion}`).catch(() => ({}));
    return getOpenApiSchema(document, { apiVersion, kind });
  });
  const collectionPath = `/apis/${apiVersion}/namespaces/${t.namespace}/${crd.spec.names.plural}`;
  return { crd, publishedSchema, collectionPath };
}

async function assertMatchesServer(t, random, { crd, publishedSchema, collectionPath }, object, oldObject) {
  const crdSchema = getCrdSchema(crd, "v1");
  const stored =
    oldObject && (await t.kube.create({ ...pruneAndApplyDefaults(oldObject, crdSchema), apiVersion: `${t.group}/v0` }));
  const sent = { ...object, metadata: stored?.metadata ?? object.metadata };
  const [method, path] = oldObject ? ["PUT", `${collectionPath}/${object.metadata.name}`] : ["POST", collectionPath];
  const response = await t.kube.api.request(method, `${path}?dryRun=All`, sent).catch((error) => error);
  const { errors, unchecked } = await validateCustomResource(object, crd, oldObject);
  const [name] = Object.keys(object.spec);
  const schema = crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties[name];
  const details = JSON.stringify({ schema, old: oldObject?.spec, new: object.spec, errors, server: response.message });

  if (response instanceof Error) {
    assert.ok([400, 422].includes(response.status), details);
    assert.ok(errors.length + unchecked.length > 0, `Accepted an object that the API server rejects: ${details}`);
    return errors.length > 0 ? "rejected" : "unchecked";
  }
  assert.deepEqual(errors, [], `Rejected an object that the API server accepts: ${details}`);
  assert.deepEqual(pruneAndApplyDefaults(object, crdSchema).spec, response.spec, details);
  const listUnknownPaths = (objectSchema) => findUnknownFields(object, objectSchema).map(({ path }) => path);
  assert.deepEqual(listUnknownPaths(publishedSchema), listUnknownPaths(crdSchema), details);
  if (!oldObject)
    assert.deepEqual([...findTypeErrors(object, crdSchema), ...findTypeErrors(object, publishedSchema)], [], details);

  const leafPaths = [];
  forEachLeaf(object.spec, (_, path) => leafPaths.push(["spec", ...path]));
  const objectWithUnknown = withAt(object, random.pick(leafPaths) ?? ["spec"], UNKNOWN);
  const withUnknown = await validateCustomResource(objectWithUnknown, crd, oldObject);
  assert.deepEqual(withUnknown.errors, [], `Rejected ${JSON.stringify(objectWithUnknown.spec)}: ${details}`);
  return "accepted";
}

scenario(
  "the validator agrees with the API server on generated CRDs, objects and updates",
  { timeoutMs: 3e6 },
  async (t) => {
    const counts = { accepted: 0, rejected: 0, unchecked: 0 };
    for (const seed of SEEDS) {
      const random = await createRandom(seed);
      const kind = `Round${seed}`;
      const schemas = Array.from({ length: SCHEMA_COUNT }, (_, index) => [`f${index}`, generateSchema(random)]);
      const installed = await installCrd(t, kind, Object.fromEntries(schemas));
      for (const [name, schema] of schemas) {
        const comparisons = Array.from({ length: VALUES_PER_SCHEMA }, async (_, index) => {
          const buildObject = (value, labels = {}) => {
            const metadata = { name: `${name}-${index}`, labels };
            return { apiVersion: `${t.group}/v1`, kind, metadata, spec: { [name]: value } };
          };
          const value = generateValue(random, schema);
          const objects =
            index % 2
              ? [buildObject(mutateValue(random, value, schema), { edited: "yes" }), buildObject(value)]
              : [buildObject(value)];
          counts[await assertMatchesServer(t, await createRandom(seed + index), installed, ...objects)]++;
        });
        await Promise.all(comparisons);
      }
      await t.kube.delete("CustomResourceDefinition", installed.crd.metadata.name, { wait: false });
    }
    const totalCount = SEEDS.length * SCHEMA_COUNT * VALUES_PER_SCHEMA;
    console.log(JSON.stringify(counts));
    assert.ok(
      counts.accepted > totalCount / 4 && counts.rejected > totalCount / 4 && counts.unchecked < totalCount / 50,
    );
  },
);
