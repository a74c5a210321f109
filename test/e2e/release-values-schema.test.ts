import assert from "node:assert/strict";
import { createServer } from "node:http";
import { listenOnLoopback } from "../../sandbox/ports.ts";
import { scenario } from "../support/index.ts";
import { buildWebChart, declareRelease, getRevisionStatuses, writeLocalChart } from "../support/releases.ts";

for (const helm of [3, 4] as const) {
  scenario(`a chart whose values schema has an external $ref is installed, with Helm ${helm}`, { helm }, async (t) => {
    const server = createServer((_, response) => response.end('{ "type": "string" }')).unref();
    const $ref = `http://127.0.0.1:${await listenOnLoopback(server)}/level.json`;
    const schema = JSON.stringify({ type: "object", properties: { level: { $ref } } });
    const chart = writeLocalChart(t, buildWebChart({ "values.schema.json": schema }));
    await t.createStack().up(() => void declareRelease({ chart }));
    assert.deepEqual(await getRevisionStatuses(t), ["deployed"]);
  });
}
