import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  assertNoPlaintext,
  buildChildChanges,
  createChartProgram,
  decodeBase64,
  readShopValues,
} from "../support/generated.ts";
import { assertChanges, getFixturePath, scenario } from "../support/index.ts";

scenario("a generated password is preserved until the user sets one or destroys the stack", async (t) => {
  const chart = join(t.directory, "shop");
  cpSync(getFixturePath("generated/shop"), chart, { recursive: true });
  const program = (values = {}) => createChartProgram(t, "v4", chart, values);
  const buildChanges = (...list: string[]) => buildChildChanges(t, "v4", ...list);
  const stack = t.createStack();

  const created = await stack.up(program());
  const first = await readShopValues(t);
  assert.match(first.password, /^[A-Za-z0-9]{16}$/);
  await stack.assertNoChanges(program(), { refresh: true });
  const imageUpdate = await stack.up(program({ image: "app:2" }));
  assertChanges(imageUpdate, buildChanges("update Deployment web"));
  assert.deepEqual(await readShopValues(t), first);

  // A changed setting changes the checksum, and preserves the password.
  const values = { image: "app:2", level: "debug" };
  const levelUpdate = await stack.up(program(values));
  assertChanges(levelUpdate, buildChanges("update ConfigMap web-settings", "update Deployment web"));
  const second = await readShopValues(t);
  assert.equal(second.password, first.password);
  assert.notEqual(second.checksum, first.checksum);
  assertNoPlaintext(t, first.password, stack.readStateText(), created.output, imageUpdate.output, levelUpdate.output);
  await stack.assertNoChangesInPreview(program(values));

  // A new generated field gets its own value.
  const template = join(chart, "templates/config.yaml");
  const line = "  password: {{ b64enc $password }}\n";
  writeFileSync(
    template,
    readFileSync(template, "utf8").replace(line, `${line}  token: {{ randAlphaNum 16 | b64enc }}\n`),
  );
  await stack.up(program(values));
  const third = await readShopValues(t);
  const token = decodeBase64((await t.kube.get("Secret", "web-auth")).data.token);
  assert.match(token, /^[A-Za-z0-9]{16}$/);
  assert.notEqual(token, first.password);
  assert.equal(third.password, first.password);
  assert.notEqual(third.checksum, second.checksum);
  await stack.assertNoChangesInPreview(program(values));

  // A password that the user sets takes precedence.
  const userValues = { ...values, password: "q7Rk2mXw9Lp4Zt8B" };
  await stack.up(program(userValues));
  const fourth = await readShopValues(t);
  assert.equal(fourth.password, userValues.password);
  assert.notEqual(fourth.checksum, third.checksum);
  await stack.assertNoChangesInPreview(program(userValues));

  // A new installation generates a new password.
  await stack.destroy();
  await stack.up(program());
  assert.ok(![first.password, userValues.password].includes((await readShopValues(t)).password));
});

scenario("generated values are read from the output directory in render mode", async (t) => {
  const outputDirectory = join(t.directory, "rendered");
  const config = { "kubernetes:renderYamlToDirectory": outputDirectory };
  const stack = t.createStack({ config, env: { KUBECONFIG: join(t.directory, "absent") } });
  const readRenderedFiles = () => {
    const names = readdirSync(outputDirectory, { recursive: true, encoding: "utf8" }).filter((name) =>
      name.endsWith(".yaml"),
    );
    return new Map(names.map((name) => [name, readFileSync(join(outputDirectory, name), "utf8")]));
  };

  await stack.up(createChartProgram(t, "v4", "shop"));
  const before = readRenderedFiles();
  assert.equal(before.size, 3);
  await stack.assertNoChangesInPreview(createChartProgram(t, "v4", "shop"));
  const update = await stack.up(createChartProgram(t, "v4", "shop", { level: "debug" }));
  const changed = [...readRenderedFiles()].filter(([name, text]) => before.get(name) !== text);
  assert.deepEqual(changed.map(([, text]) => /^kind: (\w+)/m.exec(text)?.[1]).sort(), ["ConfigMap", "Deployment"]);
  assert.deepEqual(update.requests, []);
});

scenario("a generated timestamp is preserved, even one too coarse to differ between two renders", async (t) => {
  const podAnnotations = { installed: "{{ now | unixEpoch }}", hour: '{{ now | date "2006-01-02T15" }}' };
  const program = (values = {}) =>
    createChartProgram(t, "v4", "shop", { password: "chosen", podAnnotations, ...values });
  const getPodAnnotations = async () => (await t.kube.get("Deployment", "web")).spec.template.metadata.annotations;
  // Another time zone changes the hour without a wait.
  const [utcOptions, tokyoOptions] = [{ env: { TZ: "UTC" } }, { env: { TZ: "Asia/Tokyo" } }];
  const stack = t.createStack();

  const startSeconds = Math.floor(Date.now() / 1000);
  await stack.up(program(), utcOptions);
  const first = await getPodAnnotations();
  assert.ok(Number(first.installed) >= startSeconds && Number(first.installed) <= Date.now() / 1000);
  await stack.assertNoChangesInPreview(program(), tokyoOptions);
  assertChanges(
    await stack.up(program({ replicas: 2 }), tokyoOptions),
    buildChildChanges(t, "v4", "update Deployment web"),
  );
  assert.deepEqual(await getPodAnnotations(), first);

  await stack.up(program({ replicas: 2, level: "debug" }), tokyoOptions);
  assert.notEqual((await getPodAnnotations()).hour, first.hour);
});

scenario("Chart v3 preserves a password that is embedded in a configuration file", async (t) => {
  const program = (values = {}) => createChartProgram(t, "v3", "shop", { configFile: true, ...values });
  const readDeployedValues = async () => {
    const file = decodeBase64((await t.kube.get("Secret", "web-auth")).data["server.conf"]);
    const { annotations } = (await t.kube.get("Deployment", "web")).spec.template.metadata;
    return { file, checksum: annotations["checksum/config"] };
  };
  const stack = t.createStack();

  await stack.up(program());
  const first = await readDeployedValues();
  await stack.assertNoChangesInPreview(program());
  const podAnnotations = { team: "shop" };
  assertChanges(await stack.up(program({ podAnnotations })), buildChildChanges(t, "v3", "update Deployment web"));
  assert.deepEqual(await readDeployedValues(), first);

  const debugProgram = program({ podAnnotations, level: "debug" });
  assertChanges(
    await stack.up(debugProgram),
    buildChildChanges(t, "v3", "update Secret web-auth", "update Deployment web"),
  );
  const second = await readDeployedValues();
  assert.equal(second.file, first.file.replace("level: info", "level: debug"));
  assert.notEqual(second.checksum, first.checksum);
  await stack.assertNoChangesInPreview(debugProgram);
});

scenario(
  "Chart v3 passes the preserved password to a new object as a secret, and a user's password overrides it",
  async (t) => {
    const program = (values = {}) => createChartProgram(t, "v3", "shop", values);
    const getBindingUri = async () => decodeBase64((await t.kube.get("Secret", "web-binding")).data.uri);
    const stack = t.createStack();

    const created = await stack.up(program());
    const { password } = await readShopValues(t);
    const bound = await stack.up(program({ binding: true }));
    // The fixture's checksum covers the new Secret too.
    assertChanges(bound, buildChildChanges(t, "v3", "create Secret web-binding", "update Deployment web"));
    assert.equal(await getBindingUri(), `redis://:${password}@cache:6379`);
    assertNoPlaintext(t, password, stack.readStateText(), created.output, bound.output);

    const overridden = await stack.up(program({ binding: true, password: "chosen" }));
    const updated = ["update Secret web-auth", "update Secret web-binding", "update ConfigMap web-settings"];
    assertChanges(overridden, buildChildChanges(t, "v3", ...updated, "update Deployment web"));
    assert.equal((await readShopValues(t)).password, "chosen");
    assert.equal(await getBindingUri(), "redis://:chosen@cache:6379");
  },
);

scenario(
  "a chart that reads its password with lookup causes no rollout in its second update",
  { helm: 4 },
  async (t) => {
    const program = (values = {}) => createChartProgram(t, "v4", "shop", { lookup: true, ...values });
    const stack = t.createStack();

    await stack.up(program());
    const first = await readShopValues(t);
    await stack.assertNoChangesInPreview(program());
    const scaled = await stack.up(program({ replicas: 2 }));
    assertChanges(scaled, buildChildChanges(t, "v4", "update Deployment web"));
    assert.deepEqual(await readShopValues(t), first);
    const ignored = await stack.preview(program({ replicas: 2, password: "ignored" }));
    assert.match(ignored.messages, /The value of password does not reach Secret web-auth, data\.password/);
    assertNoPlaintext(t, first.password, stack.readStateText(), scaled.output);
  },
);
