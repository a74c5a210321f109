import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { fromBinary, toJson } from "@bufbuild/protobuf";
import { StructSchema } from "@bufbuild/protobuf/wkt";
import { Client, credentials } from "@grpc/grpc-js";
import type { Json } from "../../sandbox/api.ts";
import { decodeFields, decodeString, encodeFields, type Fields } from "./fields.ts";

/** A component's child object, rendered and encoded before the measurement starts. */
export interface PrerenderedObject {
  type: string;
  name: string;
  /** A Struct, in base64. */
  inputs: string;
}

const decodeStruct = (struct: Fields[number]): Json =>
  toJson(StructSchema, fromBinary(StructSchema, struct as Uint8Array));

function runProgram(program: string, args: string[], input?: string): Promise<unknown> {
  const pendingResult = promisify(execFile)(program, args, { maxBuffer: Infinity });
  pendingResult.child.stdin?.end(input);
  return pendingResult;
}

/** Runs `helm template` for a Release or Chart with the given inputs. */
function runHelmTemplate({ name, chart, version, repositoryOpts, values }: Json): Promise<unknown> {
  const source = repositoryOpts ? [chart, `--repo=${repositoryOpts.repo}`, `--version=${version}`] : [chart];
  return runProgram(
    "helm",
    ["template", name, ...source, "--values=-", "--include-crds"],
    JSON.stringify(values ?? {}),
  );
}

/** Runs `helm template` for a Release. `inputs` is an encoded Struct. */
export const renderRelease = (inputs: Fields[number]): Promise<unknown> => runHelmTemplate(decodeStruct(inputs));

/** Handles the Invoke of Chart v3: runs `helm template`, and returns the prerendered result instead of its output. */
export async function invokeTemplate(args: Fields[number]): Promise<Fields> {
  const { release_name: name, path: chart, values } = JSON.parse(decodeStruct(args).jsonOpts);
  await runHelmTemplate({ name, chart, values });
  return { 1: readFileSync(process.env.BASELINE_RESULT ?? "") };
}

function renderComponent(inputs: Json): Promise<unknown> | undefined {
  if (inputs.directory) return runProgram("kustomize", ["build", inputs.directory]);
  return inputs.chart && runHelmTemplate(inputs);
}

/** Handles Construct: runs Helm or Kustomize if the component needs it, and registers the prerendered children. */
export async function construct(request: Fields, version: string): Promise<Fields> {
  const { 6: monitorAddress, 7: type, 8: name, 9: parent, 10: inputs } = request;
  const monitor = new Client(decodeString(monitorAddress), credentials.createInsecure(), {
    "grpc.max_receive_message_length": -1,
  });
  const callMonitor = (method: string, message: Fields) =>
    new Promise<Fields>((resolve, reject) => {
      monitor.makeUnaryRequest(
        `/pulumirpc.ResourceMonitor/${method}`,
        encodeFields,
        decodeFields,
        message,
        (error, response) => (response ? resolve(response) : reject(error)),
      );
    });
  const [{ 1: urn }] = await Promise.all([
    callMonitor("RegisterResource", { 1: type, 2: name, 3: parent }),
    renderComponent(decodeStruct(inputs)),
  ]);
  const children: PrerenderedObject[] = JSON.parse(readFileSync(process.env.BASELINE_CHILDREN ?? "", "utf8"));
  await Promise.all(
    children.map((child) => {
      const object = Buffer.from(child.inputs, "base64");
      return callMonitor("RegisterResource", { 1: child.type, 2: child.name, 3: urn, 4: true, 5: object, 11: version });
    }),
  );
  await callMonitor("RegisterResourceOutputs", { 1: urn });
  monitor.close();
  return { 1: urn };
}
