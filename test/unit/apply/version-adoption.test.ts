import assert from "node:assert/strict";
import { test } from "node:test";
import { findOtherVersionManagers } from "../../../src/apply/adoption.ts";

const MANAGER = "pulumi-kubernetes-0123abcd";

function buildWidget(version, releaseName?) {
  const apiVersion = `example.com/${version}`;
  const labels = releaseName ? { "app.kubernetes.io/instance": releaseName } : {};
  const managedFields = [{ manager: MANAGER, operation: "Apply", apiVersion, fieldsV1: { "f:spec": {} } }];
  return { apiVersion, kind: "Widget", metadata: { name: "shared", labels, managedFields } };
}

test("an object in another API version is the same resource's only if its release labels match", () => {
  assert.deepEqual(findOtherVersionManagers(buildWidget("v1", "web"), buildWidget("v2", "web")), [MANAGER]);
  assert.deepEqual(findOtherVersionManagers(buildWidget("v1"), buildWidget("v2", "web")), [MANAGER]);
  assert.deepEqual(findOtherVersionManagers(buildWidget("v1", "api"), buildWidget("v2", "web")), []);
  assert.deepEqual(findOtherVersionManagers(buildWidget("v1", "api"), buildWidget("v2")), []);
  assert.deepEqual(findOtherVersionManagers(buildWidget("v2", "web"), buildWidget("v2", "web")), []);
});
