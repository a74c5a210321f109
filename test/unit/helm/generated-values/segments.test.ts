import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { extractSegmentValues } from "../../../../src/helm/generated-values/extract-segments.ts";
import {
  findGeneratedSegments,
  joinSegments,
  listGeneratedSegments,
} from "../../../../src/helm/generated-values/segments.ts";

/** In `template`, each `%` is eight random characters. Returns its render with the values from `deployed`. */
function mergeDeployed(template, deployed) {
  let count = 0;
  const actual = template.replaceAll("%", () => `NEWRAND${++count}`);
  const segments = findGeneratedSegments(actual, template.replaceAll("%", "________"));
  return joinSegments(segments, extractSegmentValues(segments, deployed));
}

test("a value is found although the text context it has changed", () => {
  for (const [template, deployed, expected] of [
    ["size: 2\npassword: %\n", "size: 1\npassword: oldvalue\n", "size: 2\npassword: oldvalue\n"],
    ["password = %; b", "x\r\npassword = oldvalue\r\n", "password = oldvalue; b"],
    ["db://web:%@new/x", "db://app:oldvalue@old/y", "db://web:oldvalue@new/x"],
    ["key_%_v2", "key_oldvalue_v1", "key_oldvalue_v2"],
    ["%,%,%", "oldfirst,oldother", "oldfirst,oldother,NEWRAND3"],
    [
      "a: 2\nadmin_password: x\npassword: %",
      "admin_password: notthis1\npassword: oldvalue",
      "a: 2\nadmin_password: x\npassword: oldvalue",
    ],
  ]) {
    assert.equal(mergeDeployed(template, deployed), expected);
  }
});

test("each entry of a list retains its value when entries are inserted, removed or reordered", () => {
  const passwords = { ann: "annsword", bob: "bobsword", eve: "evesword" };
  for (const buildEntry of [
    (user, password) => `- user: ${user}\n  password: ${password}\n`,
    (user, password) => `- password: ${password}\n  user: ${user}\n`,
    (user, password) => `{"password":"${password}","user":"${user}"},`,
    (user, password) => `[${user}]\npassword = ${password}\n`,
  ]) {
    const deployed = Object.entries(passwords).map(([user, password]) => buildEntry(user, password));
    for (const users of [
      ["ann", "bob", "cid", "eve"],
      ["cid", "eve", "ann", "bob"],
      ["eve", "bob"],
    ]) {
      const expected = users.map((user, i) => buildEntry(user, passwords[user] ?? `NEWRAND${i + 1}`));
      assert.equal(
        mergeDeployed(users.map((user) => buildEntry(user, "%")).join(""), deployed.join("")),
        expected.join(""),
      );
    }
  }
});

test("text with another length, alphabet or key is not extracted", () => {
  for (const [template, deployed] of [
    ["%", "short"],
    ["%", "muchtoolong"],
    ["%", "old-valu"],
    ["a\npassword: %\n", "password: muchtoolong\n"],
    ["a\npassword: %\n", "password: oldvalue-and-more\n"],
    ["a\npassword: %\n", "mode: standard\n"],
    ["password: hunter22\npassword: %\n", "password: hunter22\n"],
  ]) {
    assert.equal(mergeDeployed(template, deployed), template.replace("%", "NEWRAND1"));
  }
});

test("an unexplained line does not affect the next line", () => {
  const segments = findGeneratedSegments("order: a,b\npassword: NEWRAND1\n", "order: b,a\npassword: ________\n");
  const merged = joinSegments(segments, extractSegmentValues(segments, "order: a,c\npassword: oldvalue\n"));
  assert.match(merged, /password: oldvalue/);
  assert.deepEqual(
    listGeneratedSegments(segments).map(({ kind }) => kind),
    ["unexplained", "random"],
  );
});

test("joining the segments of any two strings reproduces the first", async () => {
  const tokens = [
    "_",
    "^",
    '"',
    "%5E",
    "-",
    "a",
    "0",
    "7",
    "\n",
    "=",
    "X19f",
    "YWJj",
    "2009",
    "11",
    "$2a$<61>",
    "é",
    " ",
    "00000000",
  ];
  const text = fc.array(fc.constantFrom(...tokens), { maxLength: 12 }).map((list) => list.join(""));
  await fc.assert(
    fc.property(text, text, text, (start, actual, deterministic) => {
      assert.equal(
        joinSegments(findGeneratedSegments(start + actual, start + deterministic), new Map()),
        start + actual,
      );
    }),
    { seed: 1, numRuns: 5000 },
  );
});

test("the deployed value is preserved for any pair of random values", async () => {
  const context = fc.constantFrom("", "_", "a_", "user:", "x = ", "-", "é\n");
  const encodings = fc.constantFrom(
    (text) => text,
    (text) => Buffer.from(text).toString("base64"),
    (text) => btoa(Buffer.from(text).toString("base64")),
  );
  for (const [pattern, placeholder] of [
    [/^[A-Za-z0-9]{8}$/, "________"],
    [/^[ -~]{8}$/, "^^^^^^^^"],
  ]) {
    await fc.assert(
      fc.property(
        fc.stringMatching(pattern),
        fc.stringMatching(pattern),
        context,
        context,
        encodings,
        (newValue, old, before, after, encode) => {
          const segments = findGeneratedSegments(
            encode(before + newValue + after),
            encode(before + placeholder + after),
          );
          const deployed = encode(before + old + after);
          assert.equal(joinSegments(segments, extractSegmentValues(segments, deployed)), deployed);
        },
      ),
      { seed: 1, numRuns: 1000 },
    );
  }
});

test("two hashes form one digest segment, regardless of their leading digits", async () => {
  const start = fc.constantFrom("", "647", "2009", "0911", "1123", "104758", "1234", "00");
  const digest = fc.tuple(start, fc.stringMatching(/^[0-9a-f]{64}$/)).map((both) => both.join("").slice(0, 64));
  await fc.assert(
    fc.property(digest, digest, (actual, deterministic) => {
      fc.pre(actual !== deterministic && !/(.)\1{7}/.test(deterministic));
      const found = listGeneratedSegments(findGeneratedSegments(actual, deterministic)).map(({ kind, text }) => [
        kind,
        text,
      ]);
      assert.deepEqual(found, [["digest", actual]]);
    }),
    { seed: 1, numRuns: 2000 },
  );
});
