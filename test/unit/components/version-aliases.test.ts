import assert from "node:assert/strict";
import { test } from "node:test";
import { getVersionAliasTypes } from "../../../src/components/version-aliases.ts";

test("a custom kind is aliased to earlier and later versions of its own group", () => {
  const types = getVersionAliasTypes({ apiVersion: "example.com/v2beta1", kind: "Widget" });
  for (const version of ["v1alpha3", "v1", "v2beta2", "v2", "v4"])
    assert.ok(types.includes(`kubernetes:example.com/${version}:Widget`), version);
  assert.ok(!types.includes("kubernetes:example.com/v2beta1:Widget"));
});

test("a built-in kind is aliased to exactly the versions that it has had, in any group", () => {
  assert.deepEqual(getVersionAliasTypes({ apiVersion: "networking.k8s.io/v1", kind: "Ingress" }).sort(), [
    "kubernetes:extensions/v1beta1:Ingress",
    "kubernetes:networking.k8s.io/v1beta1:Ingress",
  ]);
  assert.deepEqual(getVersionAliasTypes({ apiVersion: "v1", kind: "ConfigMap" }), []);
});
