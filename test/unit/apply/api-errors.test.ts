import assert from "node:assert/strict";
import { test } from "node:test";
import { createNoKindMatchError, toFinalError } from "../../../src/apply/api-errors.ts";

test("a missing CRD suggests more parallelism only under a component that has no order", () => {
  const kind = { apiVersion: "example.com/v1", kind: "Widget" };
  const getMessage = (parent: string) =>
    String(
      toFinalError(
        createNoKindMatchError(kind),
        kind,
        `urn:pulumi:dev::shop::${parent}$kubernetes:example.com/v1:Widget::a`,
      ),
    );
  for (const parent of ["kubernetes:helm.sh/v3:Chart", "kubernetes:yaml:ConfigFile"])
    assert.match(getMessage(parent), /does not serve Widget.*Install its CRD.*--parallel/s);
  for (const parent of ["kubernetes:helm.sh/v4:Chart", "kubernetes:yaml/v2:ConfigFile"])
    assert.doesNotMatch(getMessage(parent), /--parallel/);
});
