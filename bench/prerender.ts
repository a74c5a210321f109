import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fromJson, toBinary } from "@bufbuild/protobuf";
import { StructSchema } from "@bufbuild/protobuf/wkt";
import { loadAll } from "js-yaml";
import type { Json } from "../sandbox/api.ts";
import type { PrerenderedObject } from "./baseline/components.ts";
import type { BenchmarkStack } from "./stack.ts";

const encodeStruct = (value: Json): string =>
  Buffer.from(toBinary(StructSchema, fromJson(StructSchema, value))).toString("base64");

/**
 * Writes the objects from `renderManifest` to files for the baseline provider, and returns the environment variables
 * that name the files. Returns no variables for the other providers.
 */
export async function prerenderForBaseline(
  stack: BenchmarkStack,
  renderManifest: () => Promise<string>,
): Promise<NodeJS.ProcessEnv> {
  if (stack.provider !== "floor") return {};
  const objects = (loadAll(await renderManifest()) as Json[]).filter(Boolean);
  const children = objects.map((object) => ({
    type: `kubernetes:${object.apiVersion}:${object.kind}`,
    name: `${object.metadata.namespace}/${object.metadata.name}`,
    inputs: encodeStruct(object),
  }));
  const [childrenFile, resultFile] = [join(stack.directory, randomUUID()), join(stack.directory, randomUUID())];
  writeFileSync(childrenFile, JSON.stringify(children satisfies PrerenderedObject[]));
  writeFileSync(resultFile, encodeStruct({ result: objects }), "base64");
  return { BASELINE_CHILDREN: childrenFile, BASELINE_RESULT: resultFile };
}
