import assert from "node:assert/strict";
import { buildConfigMapTemplate } from "../support/chart-files.ts";
import { assertChanges, type Scenario, scenario } from "../support/index.ts";
import {
  buildDeploymentTemplate,
  buildWebChart,
  declareRelease,
  getRevisionStatuses,
  writeLocalChart,
} from "../support/releases.ts";

const UPDATED = ["update Release web"];

const CREDENTIALS_TEMPLATE = `apiVersion: v1
kind: ConfigMap
metadata: { name: script }
data:
  bare: |-
    no line break
    at its end
  whole: |
    a line break
    at its end
---
{{- $password := randAlphaNum 24 }}
{{- $ca := genCA "web-ca" 365 }}
{{- $cert := genSignedCert "web" nil (list "web.svc") 365 $ca }}
apiVersion: v1
kind: Secret
metadata: { name: credentials }
data:
  tls.crt: {{ $cert.Cert | b64enc }}
  tls.key: {{ $cert.Key | b64enc }}
stringData:
  password: {{ $password | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata: { name: client }
data:
  url: db://web:{{ $password }}@db/{{ .Values.level }}
  ca: {{ $ca.Cert | quote }}
`;
const buildChecksumAnnotation = (file: string) =>
  `{ checksum/config: {{ include (print .Template.BasePath "/${file}") . | sha256sum | quote }} }`;

const getData = async (t: Scenario, kind: string, name: string) => (await t.kube.get(kind, name)).data;
const getPodTemplate = async (t: Scenario) => (await t.kube.get("Deployment", "web")).spec.template;

for (const helm of [3, 4] as const) {
  scenario(`an upgrade preserves a generated password and certificates, with Helm ${helm}`, { helm }, async (t) => {
    const stack = t.createStack();
    const chart = writeLocalChart(
      t,
      buildWebChart({
        "templates/credentials.yaml": CREDENTIALS_TEMPLATE,
        "templates/deployment.yaml": buildDeploymentTemplate(buildChecksumAnnotation("credentials.yaml")),
        "templates/revision.yaml": buildConfigMapTemplate("revision", { number: ".Release.Revision" }),
      }),
    );
    const program = (values: object) => () => void declareRelease({ chart, values });
    await stack.up(program({}));
    const [secret, client, originalTemplate] = [
      await getData(t, "Secret", "credentials"),
      await getData(t, "ConfigMap", "client"),
      await getPodTemplate(t),
    ];
    const password = atob(secret.password);

    const preview = await stack.preview(program({ level: "debug" }));
    assert.match(preview.messages, /~ data.url: \[secret\]/);
    assert.doesNotMatch(preview.messages, /Secret \S+\/credentials|data.ca|script/);
    const upgraded = await stack.up(program({ level: "debug" }));
    assertChanges(upgraded, UPDATED);
    assert.deepEqual(await getData(t, "Secret", "credentials"), secret);
    assert.deepEqual(await getData(t, "ConfigMap", "client"), { ca: client.ca, url: `db://web:${password}@db/debug` });
    assert.deepEqual(await getData(t, "ConfigMap", "web-revision"), { number: "2" });
    assert.deepEqual(await getData(t, "ConfigMap", "script"), {
      bare: "no line break\nat its end",
      whole: "a line break\nat its end\n",
    });
    const upgradedTemplate = await getPodTemplate(t);
    assert.notDeepEqual(upgradedTemplate, originalTemplate);
    const manifest = await t.helm("get", "manifest", "web");
    assert.ok(manifest.includes(password) && manifest.includes(secret["tls.key"]));
    assert.ok(!(preview.output + upgraded.output + stack.readStateText()).includes(password));
    assert.deepEqual(t.findFilesContaining(password), []);
    assert.deepEqual(await getRevisionStatuses(t), ["superseded", "deployed"]);
    await stack.assertNoChangesInPreview(program({ level: "debug" }), { refresh: true });

    await t.kube.delete("Secret", "credentials");
    const scaled = program({ level: "debug", replicas: 2 });
    await stack.up(scaled, { refresh: true });
    assert.deepEqual(await getData(t, "Secret", "credentials"), secret);
    assert.deepEqual(await getPodTemplate(t), upgradedTemplate);

    const renewalPreview = await stack.assertNoChangesInPreview(scaled, {
      env: { EVENKEEL_RENEW: "credentials:password" },
    });
    const [, request] = /EVENKEEL_RENEW=(\S+)/.exec(renewalPreview.messages) ?? [];
    assertChanges(await stack.up(scaled, { env: { EVENKEEL_RENEW: request } }), UPDATED);
    const renewed = await getData(t, "Secret", "credentials");
    assert.notEqual(renewed.password, secret.password);
    assert.equal(renewed["tls.key"], secret["tls.key"]);
  });

  scenario(`a generated value equals its copy in a hook, with Helm ${helm}`, { helm }, async (t) => {
    const stack = t.createStack();
    const shared = `{{- $token := randAlphaNum 24 }}
apiVersion: v1
kind: Secret
metadata: { name: own }
stringData: { token: {{ $token | quote }}, password: {{ randAlphaNum 20 | quote }} }
---
apiVersion: v1
kind: Secret
metadata:
  name: hook
  annotations: { helm.sh/hook: "pre-install,pre-upgrade" }
stringData: { token: {{ $token | quote }} }
`;
    const chart = writeLocalChart(t, buildWebChart({ "templates/shared.yaml": shared }));
    await stack.up(() => void declareRelease({ chart }));
    const before = await getData(t, "Secret", "own");
    await stack.up(() => void declareRelease({ chart, values: { level: "debug" } }));
    const after = await getData(t, "Secret", "own");
    assert.equal(after.password, before.password);
    assert.equal(after.token, (await getData(t, "Secret", "hook")).token);
    assert.equal(after.token, before.token);
  });
}

scenario("a chart that preserves its password with lookup is scaled without a rollout", async (t) => {
  const stack = t.createStack();
  const secret = `{{- $found := (lookup "v1" "Secret" .Release.Namespace "database").data | default dict }}
{{- if and .Release.IsUpgrade (not $found) }}{{ fail "an upgrade needs the current password" }}{{ end }}
apiVersion: v1
kind: Secret
metadata: { name: database }
data:
  password: {{ $found.password | default (randAlphaNum 10 | b64enc) | quote }}
  replication: {{ $found.replication | default (randAlphaNum 10 | b64enc) | quote }}
`;
  const chart = writeLocalChart(
    t,
    buildWebChart({
      "templates/secret.yaml": secret,
      "templates/deployment.yaml": buildDeploymentTemplate(buildChecksumAnnotation("secret.yaml")),
    }),
  );
  const program = (replicas: number) => () => void declareRelease({ chart, values: { replicas } });
  await stack.up(program(1));
  const before = [await getData(t, "Secret", "database"), await getPodTemplate(t)];
  await stack.assertNoChangesInPreview(program(1), { refresh: true });
  assert.match(
    (await stack.preview(program(2))).messages,
    /1 object to change\. \[ReleaseChange\]\n.*Deployment.*\n +~ spec.replicas: 1 => 2$/,
  );
  await stack.up(program(2));
  assert.deepEqual([await getData(t, "Secret", "database"), await getPodTemplate(t)], before);
  await stack.assertNoChangesInPreview(program(2), { refresh: true });
});
