import assert from "node:assert/strict";
import { test } from "node:test";
import { parseWaitFor } from "../../../src/await/rules/wait-for.ts";

const live = {
  kind: "Widget",
  metadata: { generation: 2, labels: { "app.kubernetes.io/name": "web" } },
  status: {
    phase: "Running",
    done: false,
    size: 3,
    query: "a=b",
    nothing: null,
    items: [
      { name: "a}", size: 1 },
      { name: "b", size: 5 },
    ],
    conditions: [
      { type: "Synced", status: "True" },
      { type: "Degraded", status: "False", observedGeneration: 2 },
      { type: "Ready", status: "True", observedGeneration: 1 },
    ],
  },
};

for (const [expression, state] of [
  ["condition=synced", "ready"],
  ["condition=Synced\r\n", "ready"],
  ["condition=Degraded", "waiting"],
  ["condition=degraded=FALSE", "ready"],
  ["condition=Ready", "waiting"],
  ["condition=Absent=False", "waiting"],
  ["jsonpath={.status.done}", "ready"],
  ["jsonpath={.status.items}", "ready"],
  ["jsonpath={.status.absent}", "waiting"],
  ["jsonpath={ $.status.phase }=Running", "ready"],
  ["jsonpath={.status.phase}=running", "waiting"],
  ["jsonpath={.status.size}=3", "ready"],
  ["jsonpath={.status.done}=false", "ready"],
  ["jsonpath={.status.nothing}=<nil>", "ready"],
  ["jsonpath={.status.query}=a=b", "ready"],
  ["jsonpath={.metadata.labels['app.kubernetes.io/name']}=web", "ready"],
  ["jsonpath={.status.items[*].name}=b", "waiting"],
  ["jsonpath={.status.items[?(@.size >= 2 && @.name != 'c')].name}=b", "ready"],
  ['jsonpath={.status.items[?(@.name=="a}" || @.size<=0)].size}=1', "ready"],
  ["jsonpath={.status.conditions[?(@.type=='Ready' && @.status=='True' && @.observedGeneration==2)]}", "waiting"],
  ["jsonpath={.status.conditions[?(@.type=='Ready' && @.status=='False' && @.observedGeneration==1)]}", "waiting"],
  ["jsonpath={.status.items[?(@.name=='x' || @.name=='y' || @.name=='b')]}", "ready"],
  ["jsonpath={.status.items}=a", "failed"],
  ['["condition=Synced", "jsonpath={.status.size}=3"]', "ready"],
  ['["condition=Synced", "jsonpath={.status.size}=4"]', "waiting"],
]) {
  test(`${JSON.stringify(expression)} is ${state}`, () => assert.equal(parseWaitFor(expression)(live).state, state));
}

for (const [expression, expectedError] of [
  ["ready=true", /starts with neither/],
  ["[]", /empty/],
  ["[1]", /only strings/],
  ["['condition=Ready']", /not a JSON array/],
  ["condition=", /lacks a type/],
  ["condition=Ready=", /lacks a type or a value/],
  ["jsonpath=.status.phase", /not of the form/],
  ["jsonpath='{.status.phase}'=Running", /quotes/],
  ["jsonpath={.status.phase}=", /lacks a value/],
  ["jsonpath={.status.size}={.spec.size}", /two paths/],
  ["jsonpath={.data[}", /not a JSONPath/],
  ["jsonpath={.status.items[?size(@) > 1]}", /not a JSONPath/],
  ["jsonpath={.data.tls\\.crt}", /not a JSONPath[\s\S]*\['a.b/],
  [`jsonpath={${".a".repeat(10_000)}}`, /longer than/],
]) {
  test(`${expression.slice(0, 50)} is rejected`, () => assert.throws(() => parseWaitFor(expression), expectedError));
}

test("a status of an earlier generation satisfies no expression", () => {
  const stale = { ...live, status: { ...live.status, observedGeneration: 1 } };
  assert.equal(parseWaitFor("jsonpath={.status.phase}")(stale).state, "waiting");
  assert.equal(parseWaitFor("condition=Synced")(stale).state, "waiting");
  assert.equal(parseWaitFor("condition=Degraded=False")(stale).state, "ready");
});

test("the reason omits a Secret's value", () => {
  const { reason } = parseWaitFor("jsonpath={.data.key}=eA==")({ kind: "Secret", data: { key: "aHVudGVyMg==" } });
  assert.match(reason, /the value differs$/);
});
