import assert from "node:assert/strict";
import { existsSync, readdirSync, realpathSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { startChartRepository } from "../support/chart-servers.ts";
import { scenario, waitUntil } from "../support/index.ts";
import { buildWebChart, declareRelease, writeLocalChart } from "../support/releases.ts";

scenario("a provider that is killed while Helm runs leaves no credential in the temporary directory", async (t) => {
  const credentials = { username: "robot", password: "repository-password" };
  const repository = await startChartRepository(t, { credentials });
  repository.publish(buildWebChart());
  const chart = writeLocalChart(
    t,
    buildWebChart({ "templates/lookup.yaml": '{{ $_ := lookup "v1" "Secret" "a" "b" }}' }),
  );
  const helmPath = realpathSync(join(t.env.PATH.split(delimiter)[0], "helm"));
  const startedFile = join(t.directory, "started");
  const script = `#!/bin/sh
[ "$1" = "$BLOCKED_COMMAND" ] && touch "${startedFile}-$1" && exec sleep 600
exec '${helmPath}' "$@"
`;
  const PATH = dirname(t.writeFile("bin/helm", script, 0o755)) + delimiter + t.env.PATH;
  const repositoryOpts = { ...credentials, repo: repository.url, password: pulumi.secret(credentials.password) };

  for (const [command, credential, args] of [
    ["pull", credentials.password, { chart: "web", repositoryOpts }],
    ["template", t.token, { chart }],
  ]) {
    const options = { env: { PATH, BLOCKED_COMMAND: command }, expectFailure: true };
    const running = await t.createStack().start("up", () => void declareRelease(args), options);
    await waitUntil(`helm ${command}`, () => existsSync(`${startedFile}-${command}`));
    assert.notDeepEqual(t.findFilesContaining(credential), []);
    await running.killProvider();
    await running.result;
    const isClean = () => !readdirSync(t.env.TMPDIR).some((name) => name.startsWith("evenkeel-"));
    await waitUntil("the deletion of the temporary directories", isClean, 10_000);
    assert.deepEqual(t.findFilesContaining(credential), []);
  }
});
