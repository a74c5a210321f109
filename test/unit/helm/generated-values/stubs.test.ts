import assert from "node:assert/strict";
import { test } from "node:test";
import { createCallReplacer, stubRandomFunctions, withoutStubs } from "../../../../src/helm/generated-values/stubs.ts";

const replaceCalls = createCallReplacer(
  new Map([
    ["now", { name: "THEN" }],
    ["gen", { name: "GEN", suffix: "!" }],
  ]),
);
const toChartFiles = (files) => new Map(Object.entries(files).map(([name, text]) => [name, Buffer.from(text)]));

test("a call is replaced wherever an action makes it", () => {
  for (const template of [
    "{{now}}",
    '{{- date "2006" now | quote -}}',
    "{{ (now).Unix }} {{ now.UTC }}",
    '{{ print "}}" now }}',
    "{{ print '\"' now }}",
    "{{/* }} */}}{{ $x :=\r\n now }}",
    String.raw`key: "{{ date \"2006\" now }}"`,
  ]) {
    assert.equal(replaceCalls(template), template.replaceAll("now", "THEN"));
  }
});

test("a suffix follows the call's last argument", () => {
  assert.equal(replaceCalls('{{ $a := gen (f "|" (g)) 1 -}}{{ 2 }}'), '{{ $a := GEN (f "|" (g)) 1 !-}}{{ 2 }}');
  assert.equal(
    replaceCalls("{{ (gen 1 (2 | gen 3)).Cert }}{{ gen . | f }}"),
    "{{ (GEN 1 (2 | GEN 3!)!).Cert }}{{ GEN . !| f }}",
  );
});

test("text, strings, comments, fields and variables are not calls", () => {
  for (const template of [
    "now {{ .now }} now {{ $now }} {{ .Values.now.x }} {{ nowhere }}",
    '{{ print "now" `now` "a \\" now" }}',
    "{{/* now */}} {{- /* it's now }} {{ now */ -}}",
    "{{ `{{ now }}` }}",
    String.raw`key: "{{ print \"now\" }}"`,
    "{{/* now",
  ]) {
    assert.equal(replaceCalls(template), template);
  }
});

test("the scan covers subcharts, any file that tpl can read, and the user's values", () => {
  const randomCall = "{{ randAlphaNum 5 }}";
  for (const name of ["charts/db/templates/_helpers.tpl", "files/app.conf", "values.yaml"]) {
    assert.ok(stubRandomFunctions({ files: toChartFiles({ [name]: randomCall }), values: {} }), name);
  }
  assert.ok(stubRandomFunctions({ files: toChartFiles({}), values: { extra: [{ text: randomCall }] } }));
  const unrendered = {
    "README.md": randomCall,
    "crds/a.yaml": randomCall,
    "templates/NOTES.txt": randomCall,
    "templates/a.yaml": "now",
  };
  assert.equal(stubRandomFunctions({ files: toChartFiles(unrendered), values: { a: "randAlphaNum" } }), undefined);
});

test("stubbing preserves all other bytes, and can be reverted", () => {
  const text =
    "{{ genCA 1 }} {{ genCAWithKey 1 }} {{ now }} {{ htpasswd 1 }} {{ bcrypt 1 }} {{ randAlpha 1 }} {{ uuidv4 }}";
  const bytes = Buffer.concat([Buffer.from([0xef, 0xbb, 0xbf, 0xff]), Buffer.from(text)]);
  const copy = stubRandomFunctions({ files: new Map([["a", bytes]]), values: {} }).files.get("a");
  assert.notDeepEqual(copy, bytes);
  assert.deepEqual(Buffer.from(withoutStubs(copy.toString("latin1")), "latin1"), bytes);
});
