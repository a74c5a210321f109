// Drives a provider over gRPC without Pulumi, for behavior that the pinned engine does not have or cannot measure.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { EVENKEEL_PROVIDER_PATH } from "../../sandbox/pulumi/project.ts";
import { asBuffer } from "../../src/pulumi/channel.ts";
import * as messages from "../../src/pulumi/messages.ts";
import * as monitorMessages from "../../src/pulumi/monitor-messages.ts";
import type { Scenario } from "./scenario.ts";

const CODECS = { ...messages, ...monitorMessages };

/** Starts the engine's log service and resource monitor. They reject a call that lacks `token`, if that is set. */
export async function startMockEngine(t: Scenario, token?: string) {
  const logs: string[] = [];
  const resources: { urn: string; inputs: unknown }[] = [];
  const handlers = {
    "Engine/Log": (request) => void logs.push(messages.LogRequest.decode(request).message),
    "ResourceMonitor/RegisterResourceOutputs": () => undefined,
    "ResourceMonitor/RegisterResource": (request) => {
      const { type, name, parent, object } = monitorMessages.RegisterResourceRequest.decode(request);
      const urn = `urn:pulumi:dev::test::${parent ? `${parent.split("::")[2]}$` : ""}${type}::${name}`;
      resources.push({ urn, inputs: object });
      return monitorMessages.RegisterResourceResponse.encode({ urn });
    },
  };
  const server = new grpc.Server();
  for (const [name, handle] of Object.entries(handlers)) {
    const serve = ({ request, metadata }, respond) => {
      const isRejected = token && metadata.get("authorization")[0] !== `Bearer ${token}`;
      if (isRejected) respond({ code: grpc.status.UNAUTHENTICATED });
      else respond(null, handle(request) ?? new Uint8Array());
    };
    server.register(`/pulumirpc.${name}`, serve, asBuffer, asBuffer, "unary");
  }
  const port = await promisify(server.bindAsync).call(server, "127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  t.after(() => server.forceShutdown());
  return { address: `127.0.0.1:${port}`, logs, resources };
}

/** Encodes `request` for the RPC `name`, passes it to `send`, and decodes the response. */
export async function callMethod(name: string, request: object, send: (bytes: Uint8Array) => Promise<Uint8Array>) {
  return CODECS[`${name}Response`].decode(await send(CODECS[`${name}Request`].encode(request)));
}

/** Starts the plugin with `args` and `env`. Returns a function that calls one of its RPCs, with a bearer `token`. */
export async function startPlugin(t: Scenario, args: string[] = [], env: Record<string, string> = {}) {
  const plugin = spawn(EVENKEEL_PROVIDER_PATH, args, { cwd: t.directory, env: { ...t.env, ...env } });
  t.after(() => plugin.kill("SIGKILL"));
  const [port] = await once(plugin.stdout, "data");
  const client = new grpc.Client(`127.0.0.1:${Number(port)}`, grpc.credentials.createInsecure(), {
    "grpc.enable_http_proxy": 0,
  });
  t.after(() => client.close());
  const sendRequest = promisify(client.makeUnaryRequest).bind(client);
  return (name: string, request: object, token?: string) => {
    const metadata = new grpc.Metadata();
    if (token) metadata.set("authorization", `Bearer ${token}`);
    const path = `/pulumirpc.ResourceProvider/${name}`;
    return callMethod(name, request, (bytes) => sendRequest(path, asBuffer, asBuffer, bytes, metadata));
  };
}
