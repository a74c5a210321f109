import assert from "node:assert/strict";
import { test } from "node:test";
import { promisify } from "node:util";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { asBuffer } from "../../../src/pulumi/channel.ts";
import { EngineLog } from "../../../src/pulumi/log.ts";
import { LogRequest } from "../../../src/pulumi/messages.ts";
import { formatError } from "../../../src/pulumi/server.ts";
import { redactor } from "../../../src/secrets/secret-set.ts";
import { ProviderError } from "../../../src/util/provider-error.ts";

// A secret that equals a code shows that masking happens before the code is added.
redactor.add("Drift");
redactor.add("NotReady");

test("info and warning messages have a code and are deduplicated; status and debug messages have none", async (t) => {
  const messages = [];
  const server = new Server();
  t.after(() => server.forceShutdown());
  const handleLog = ({ request }, respond) => {
    const { severity, message } = LogRequest.decode(request);
    messages.push(`${severity}: ${message}`);
    respond(null, new Uint8Array());
  };
  server.register("/pulumirpc.Engine/Log", handleLog, asBuffer, asBuffer, "unary");
  const port = await promisify(server.bindAsync).call(server, "127.0.0.1:0", ServerCredentials.createInsecure());
  const log = new EngineLog();
  log.attach(`127.0.0.1:${port}`);

  for (const urn of ["a", "b"]) {
    const report = log.createReporter(urn);
    for (let i = 0; i < 2; i++) {
      report.status("waiting");
      report.warn("Drift", "Drift found\n    detail");
      report.infoOnce("Hook", `hook of ${urn}`, "key");
      report.warnOnce("Deprecated", "deprecated");
    }
    report.debug("trace");
    await report.flush();
  }
  const [status, warning, debug] = ["info: waiting", "warning: [secret] found [Drift]\n    detail", "debug: trace"];
  const once = ["info: hook of a [Hook]", "warning: deprecated [Deprecated]"];
  assert.deepEqual(messages, [status, warning, ...once, debug, status, warning, debug]);
});

test("an error has its code at the end of its first line", () => {
  const error = new ProviderError("is NotReady.", { code: "NotReady", hint: "Wait." });
  assert.equal(formatError(error), "is [secret]. [NotReady]\n    Wait.");
  assert.equal(formatError(new DOMException("Stopped.", "AbortError")), "Stopped. [Cancelled]");
  assert.match(formatError(new TypeError("bug")), /^Evenkeel failed unexpectedly: bug \[InternalError\]\n/);
  assert.match(formatError(new ProviderError("x".repeat(20_000), { code: "ApiError" })), /^x{16000} \[ApiError\]$/);
});
