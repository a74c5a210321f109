import assert from "node:assert/strict";
import { test } from "node:test";
import { SecretSet } from "../../../src/secrets/secret-set.ts";

const SECRET = 'c0rrect "horse" <battery>';
const secrets = new SecretSet([SECRET, "admin", "no"]);

test("a secret is masked in every encoding", () => {
  const quotedByGo = 'c0rrect \\"horse\\" \\u003cbattery\\u003e';
  for (const encoded of [SECRET, SECRET.toUpperCase(), btoa(SECRET), encodeURIComponent(SECRET), quotedByGo]) {
    assert.equal(secrets.mask(`got (${encoded}).`), "got ([secret]).");
  }
});

test("a secret is found inside the base64 of a longer string, at any alignment", () => {
  for (const prefix of ["", "u", "u:", "us:"]) assert.ok(secrets.occursIn(btoa(`${prefix}${SECRET}@host`)));
  assert.ok(!secrets.occursIn(btoa("nothing to see here")));
});

test("a short secret matches only as a whole word, and a very short one never", () => {
  assert.equal(secrets.mask("no admin, administrator"), "no [secret], administrator");
});

test("overlapping secrets are masked completely", () => {
  assert.equal(new SecretSet(["abcdefgh12", "gh12345678"]).mask("<abcdefgh12345678>"), "<[secret]>");
});
