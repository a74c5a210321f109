import assert from "node:assert/strict";
import { test } from "node:test";
import { selectProxy } from "../../../src/kube/http/proxy.ts";

const getProxyUrl = (server, env, proxyUrl?) => selectProxy({ server, proxyUrl }, env)?.href;

test("proxy-url overrides the environment variables, and the server's scheme selects the variable", () => {
  const env = { HTTPS_PROXY: "upper:1", https_proxy: "lower:1", http_proxy: "socks5://plain:1" };
  assert.equal(getProxyUrl("https://a", env), "http://upper:1/");
  assert.equal(getProxyUrl("http://a", env), "socks5://plain:1");
  assert.equal(getProxyUrl("https://localhost", { ...env, NO_PROXY: "*" }, "http://own"), "http://own/");
  assert.throws(() => getProxyUrl("https://a", { HTTPS_PROXY: "ftp://me:canary@a" }), /^(?!.*canary).*HTTPS_PROXY/s);
});

test("NO_PROXY follows Go's rules", () => {
  const direct = [
    ["localhost", ""],
    ["127.8.0.1", ""],
    ["[::1]", ""],
    ["a.example", "*"],
    ["a.example", "b.example, A.Example"],
    ["api.a.example", "a.example"],
    ["api.a.example", ".a.example"],
    ["api.a.example", "*.a.example"],
    ["a.example", "a.example:443"],
    ["10.1.2.3", "10.0.0.0/8"],
    ["10.1.2.3:6443", "10.1.2.3:6443"],
    ["[fd00::1]", "fd00::/8"],
    ["[fd00::1]", "fd00:0::1"],
    ["[fd00::1]:6443", "[fd00::1]:6443"],
  ];
  const proxied = [
    ["a.example", ",,"],
    ["a.example", ".a.example"],
    ["data.example", "a.example"],
    ["a.example:6443", "a.example:443"],
    ["11.1.2.3", "10.0.0.0/8,::/0,11.0.0.0/99,2.3"],
  ];
  const isProxied = ([host, NO_PROXY]) =>
    getProxyUrl(`https://${host}`, { HTTPS_PROXY: "proxy", NO_PROXY }) !== undefined;
  assert.deepEqual(direct.filter(isProxied), []);
  assert.deepEqual(proxied.filter(isProxied), proxied);
});
