import assert from "node:assert/strict";
import { test } from "node:test";
import { promisify } from "node:util";
import { credentials, Server, ServerCredentials } from "@grpc/grpc-js";
import languageService from "@pulumi/pulumi/proto/language_grpc_pb.js";
import language from "@pulumi/pulumi/proto/language_pb.js";
import { serveProgram } from "../../../sandbox/pulumi/inline-program.ts";

async function startGrpcServer(address: string) {
  const server = new Server();
  const port = await promisify(server.bindAsync.bind(server))(address, ServerCredentials.createInsecure());
  return { server, address: `127.0.0.1:${port}` };
}

test("a program fails if its engine is unreachable, and connects to the next engine on the same port", async (t) => {
  const host = await serveProgram(() => {});
  const client = new languageService.LanguageRuntimeClient(host.address, credentials.createInsecure());
  t.after(() => [client.close(), host.close()]);
  const { server: stoppedServer, address } = await startGrpcServer("127.0.0.1:0");
  await promisify(stoppedServer.tryShutdown.bind(stoppedServer))();
  const request = new language.RunRequest().setProject("test").setStack("dev").setMonitorAddress(address);
  const runProgram = async () => (await promisify(client.run.bind(client))(request)).getError();

  assert.match(await runProgram(), /ECONNREFUSED/);
  const { server } = await startGrpcServer(address);
  t.after(() => server.forceShutdown());
  assert.match(await runProgram(), /UNIMPLEMENTED/);
});
